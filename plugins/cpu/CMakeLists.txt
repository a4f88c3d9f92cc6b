file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
strata_plugin(cpu ${sources})
target_link_libraries(strata_cpu_plugin PRIVATE strata_reference Threads::Threads)
