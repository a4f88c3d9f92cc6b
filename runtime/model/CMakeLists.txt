strata_library(model strata_gguf strata_reference strata::fmt)
