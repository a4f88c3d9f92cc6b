strata_library(test_support strata_backend)
if(NOT WIN32)  # there its header is among the other libraries'
  find_package(Catch2 REQUIRED)
  target_link_libraries(strata_test_support PUBLIC Catch2::Catch2)
endif()
target_compile_options(strata_test_support PRIVATE -O0)
set_source_files_properties(catch_main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # it configures Catch2's header
