# Faults of the toolchain's own libraries. The linker sends their calls to these files, in the program and each plugin.
add_library(strata_toolchain_mends STATIC steady_clock.cpp thread_start.cpp)
target_link_options(strata_toolchain_mends INTERFACE
  -Wl,--wrap=_ZNSt6chrono3_V212steady_clock3nowEv -Wl,--wrap=__gthr_win32_create)
