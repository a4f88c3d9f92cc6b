find_package(Catch2 REQUIRED)
strata_library(test_support strata_sdk Catch2::Catch2)
target_compile_options(strata_test_support PRIVATE -O0)
