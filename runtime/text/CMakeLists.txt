strata_library(text strata_gguf strata::fmt strata::pcre2 strata::utf8proc)
