strata_tests(cpu Threads::Threads)
target_sources(test_cpu PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu/copier.cpp ${PROJECT_SOURCE_DIR}/plugins/cpu/pool.cpp)

# The linker could hand such a function, with its wider instructions, to code that must run anywhere.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME cpu_kernels_share_no_inline_function COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_NM} --demangle "$<FILTER:$<TARGET_OBJECTS:strata_cpu_plugin>,INCLUDE,kernels/avx>")
  set_tests_properties(cpu_kernels_share_no_inline_function PROPERTIES
    FAIL_REGULAR_EXPRESSION " W ([^ (<\n]+ )*(std|__gnu_cxx|strata::sdk|strata::reference)::")
endif()
