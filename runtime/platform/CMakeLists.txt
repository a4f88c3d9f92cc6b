strata_library(platform strata::fmt strata::uring Threads::Threads)
