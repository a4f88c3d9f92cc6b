strata_library(convert strata_gguf strata_text strata::fmt strata::json)
