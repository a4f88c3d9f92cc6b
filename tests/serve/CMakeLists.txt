strata_tests(serve strata_serve)
