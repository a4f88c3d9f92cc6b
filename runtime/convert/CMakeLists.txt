strata_library(convert strata_gguf strata_reference strata_text strata::fmt strata::json)
