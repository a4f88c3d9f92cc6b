strata_library(experts strata_memory)
# In a batch, GCC takes it for a header, whose classes may hold nothing from an anonymous namespace.
set_source_files_properties(tiers.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
