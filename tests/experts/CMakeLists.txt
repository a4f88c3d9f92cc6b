strata_tests(experts strata_experts strata_reference)

strata_test_plugin(deferring plugins/deferring.cpp plugins/${STRATA_SYSTEM}/seal.cpp)
target_include_directories(test_plugin_deferring PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_plugin_deferring PRIVATE strata_reference)
target_compile_options(test_plugin_deferring PRIVATE -O0)
add_dependencies(test_experts test_plugin_deferring strata_cpu_plugin)
