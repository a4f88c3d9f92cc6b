strata_tests(chat strata_chat)
