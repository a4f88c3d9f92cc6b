strata_tests(model strata_model)
