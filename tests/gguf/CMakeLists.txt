strata_tests(gguf strata_gguf)
