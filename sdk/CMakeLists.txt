add_library(strata_sdk INTERFACE)
target_include_directories(strata_sdk INTERFACE include)

add_subdirectory(reference)
add_subdirectory(conformance)

# The installed SDK has the version of the ABI. It finds its files by relative paths, so the tree may be moved.
file(STRINGS include/strata/plugin.h abi REGEX "STRATA_ABI_MAJOR = ")
string(REGEX REPLACE ".*MAJOR = ([0-9]+).*MINOR = ([0-9]+).*" "\\1.\\2" STRATA_ABI_VERSION "${abi}")
include(CMakePackageConfigHelpers)
write_basic_package_version_file(StrataSDKConfigVersion.cmake
  VERSION ${STRATA_ABI_VERSION} COMPATIBILITY SameMajorVersion)
configure_file(package/strata-sdk.pc.in strata-sdk.pc @ONLY)

install(DIRECTORY include/ reference/include/ DESTINATION include COMPONENT sdk)
install(TARGETS strata_reference ARCHIVE DESTINATION lib COMPONENT sdk)
install(FILES package/StrataSDKConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/StrataSDKConfigVersion.cmake plugin.map
  DESTINATION lib/cmake/StrataSDK COMPONENT sdk)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/strata-sdk.pc DESTINATION lib/pkgconfig COMPONENT sdk)
install(DIRECTORY example DESTINATION share/strata COMPONENT sdk)
