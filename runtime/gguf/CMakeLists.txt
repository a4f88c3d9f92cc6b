strata_library(gguf strata_platform strata_sdk strata::fmt)
