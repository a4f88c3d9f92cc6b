strata_library(conformance strata_reference Threads::Threads)
target_include_directories(strata_conformance PUBLIC include)
target_compile_options(strata_conformance PRIVATE -O1)  # mostly set-up code, which -O2 only makes slow to build
