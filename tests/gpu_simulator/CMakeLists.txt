# The GPU plugin's own source as a plugin that needs no GPU, so that CI runs its kernels.
include(${PROJECT_SOURCE_DIR}/plugins/gpu/sources.cmake)
strata_find(boost_context libboost-context-dev boost/context/fiber.hpp LIBRARY boost_context)

strata_plugin(simulator ${STRATA_GPU_SOURCES} grid.cpp)
set_target_properties(strata_simulator_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulator)
target_compile_definitions(strata_simulator_plugin PRIVATE "STRATA_GPU_VENDOR_HEADER=<tests/gpu_simulator/vendor.hpp>")
target_compile_options(strata_simulator_plugin PRIVATE -O1 -fno-strict-aliasing)
target_link_libraries(strata_simulator_plugin PRIVATE strata_reference strata::boost_context)

add_test(NAME gpu_kernels_on_simulator COMMAND test_conformance "the plugin agrees*" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(gpu_kernels_on_simulator PROPERTIES
  TIMEOUT 1200 ENVIRONMENT STRATA_TEST_PLUGIN=$<TARGET_FILE:strata_simulator_plugin>)
