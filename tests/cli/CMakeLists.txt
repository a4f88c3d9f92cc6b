strata_tests(cli strata_cli)
add_dependencies(test_cli strata test_plugin_other_major)  # for the Python tests beside it
