# The GPU plugin's own source as a plugin that needs no GPU, so that CI runs its kernels.
if(STRATA_SANITIZE MATCHES thread)
  message(STATUS "The GPU simulator is left out: ThreadSanitizer is not told of its fibers")
  return()
endif()
include(${PROJECT_SOURCE_DIR}/plugins/gpu/sources.cmake)
strata_find(boost_context libboost-context-dev boost/context/fiber.hpp LIBRARY boost_context)
strata_tests(gpu_simulator strata_reference strata::boost_context)

# The layer over the drivers, so that it is compiled and linted also where no plugin uses it.
set(layer ${PROJECT_SOURCE_DIR}/plugins/gpu/driver)
add_library(test_driver_layer OBJECT ${layer}/kernels.cpp ${layer}/posix/library.cpp)
target_include_directories(test_driver_layer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_driver_layer PRIVATE strata_sdk)

# build/tests/simulator/libstrata_NAME.so. Further arguments are options for compiling and linking.
function(add_simulator name)
  strata_plugin(${name} ${STRATA_GPU_SOURCES} grid.cpp launch_log.cpp)
  set(target strata_${name}_plugin)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulator)
  target_compile_definitions(${target} PRIVATE "STRATA_GPU_VENDOR_HEADER=<tests/gpu_simulator/vendor.hpp>")
  target_compile_options(${target} PRIVATE -O1 -fno-strict-aliasing ${ARGN})
  strata_compile_in_batches(${target})
  target_link_options(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE strata_reference strata::boost_context)
endfunction()

# Runs the conformance kit on a simulator. Further arguments are its environment.
function(add_simulator_test test simulator wave_lanes)
  math(EXPR device "${wave_lanes} / 32 - 1")
  add_test(NAME ${test} COMMAND test_conformance "the plugin agrees*" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment STRATA_TEST_PLUGIN=$<TARGET_FILE:strata_${simulator}_plugin> STRATA_TEST_DEVICE=${device}
    STRATA_TEST_LAUNCH_LOG=${PROJECT_BINARY_DIR}/tests/simulator/${test}.launches ${ARGN})
  set_tests_properties(${test} PROPERTIES TIMEOUT 1200 ENVIRONMENT "${environment}")
endfunction()

# Sanitizers are too slow for the whole kit. These cases still reach every kernel, which tests/hip checks.
string(JOIN , few_cases STRATA_TEST_FILTER=rows=1/ rows=1@39 rows=3@ rows=17@ rows=37/exact resident/rows=37
  "hc_read/ rows=4/rounded" "hc_read/Q8_0 rows=4/exact" "chain/ rows=17/" journal/rows=37 deadline
  "Q8_0/ rows=515" "Q4_1/ rows=515" "Q2_K/ rows=515" "Q6_K/ rows=515")

add_simulator(simulator)
if(STRATA_SANITIZE)
  add_simulator_test(gpu_kernels_on_simulator simulator 64 ${few_cases})
  return()
endif()
add_simulator_test(gpu_kernels_on_simulator simulator 32)

# The tests' program is an ordinary one, so the sanitizer's library is loaded ahead of it.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  message(STATUS "The GPU simulator under sanitizers is left out: it needs GCC")
  return()
endif()
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
  OUTPUT_VARIABLE asan_library OUTPUT_STRIP_TRAILING_WHITESPACE)
# This one has the kernels that are written for tensor cores, and the other those that AMD cards get.
add_simulator(sanitized_simulator -fsanitize=address,undefined -fno-sanitize-recover=all -g1 -DSTRATA_GPU_FRAGMENTS)
set_target_properties(strata_sanitized_simulator_plugin PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # lint it once
foreach(lanes 32 64)
  add_simulator_test(gpu_kernels_sanitized_in_waves_of_${lanes} sanitized_simulator ${lanes}
    ${few_cases} LD_PRELOAD=${asan_library})
endforeach()
