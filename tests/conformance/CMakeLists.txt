strata_tests(conformance strata_conformance ${CMAKE_DL_LIBS})
add_dependencies(test_conformance strata_cpu_plugin)
