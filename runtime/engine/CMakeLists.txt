strata_library(engine strata_state strata_text)
