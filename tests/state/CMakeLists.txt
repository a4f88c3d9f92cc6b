strata_tests(state strata_state)
