strata_tests(backend strata_backend)

# One flawed plugin per folder, so that each test sees only the flaws that it names.
foreach(flaw IN ITEMS other_major no_entry short_table no_attention no_driver old_card newer_minor)
  add_library(test_plugin_${flaw} MODULE plugins/flawed.c)
  target_compile_definitions(test_plugin_${flaw} PRIVATE FLAW=${flaw} NAME="${flaw}" FLAW_${flaw})
  target_link_libraries(test_plugin_${flaw} PRIVATE strata_sdk)
  set_target_properties(test_plugin_${flaw} PROPERTIES
    OUTPUT_NAME strata_${flaw} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/${flaw})
  add_dependencies(test_backend test_plugin_${flaw})
endforeach()
add_dependencies(test_backend strata_cpu_plugin)
