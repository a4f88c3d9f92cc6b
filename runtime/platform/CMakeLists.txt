strata_library(platform strata_text strata::boost strata::fmt Threads::Threads)
if(WIN32)
  target_compile_definitions(strata_platform PRIVATE NTDDI_VERSION=NTDDI_WIN10_19H1)  # whose C library takes UTF-8
  target_link_libraries(strata_platform PUBLIC bcrypt dxgi setupapi shell32 winhttp strata_toolchain_mends)
else()
  target_link_libraries(strata_platform PUBLIC strata::crypto strata::curl strata::edit strata::uring ${CMAKE_DL_LIBS})
endif()
