# tests/cli/test_sdk.py builds the example itself, against an installed SDK. This plugin wraps the example's source.
add_library(test_plugin_broken MODULE plugins/broken.c)
target_include_directories(test_plugin_broken PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_plugin_broken PRIVATE strata_reference)
set_target_properties(test_plugin_broken PROPERTIES
  OUTPUT_NAME strata_broken LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/broken)
