strata_library(text strata_gguf strata::fmt strata::json strata::pcre2 strata::utf8proc)
