strata_tests(text strata_text)
