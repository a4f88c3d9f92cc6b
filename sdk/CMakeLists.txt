add_library(strata_sdk INTERFACE)
target_include_directories(strata_sdk INTERFACE include)

strata_add_folders(.)
