strata_library(plan strata_sdk strata::fmt)
