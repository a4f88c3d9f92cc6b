strata_tests(plan strata_plan)
