# The GPU plugin is written once. Each vendor's folder, and the tests' simulator, compiles these files.
file(GLOB_RECURSE STRATA_GPU_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)

# Leaves a plugin out because of a missing toolkit, unless every plugin is required.
function(strata_skip_plugin name remedy)
  if(STRATA_REQUIRE_ALL_PLUGINS)
    message(FATAL_ERROR "The ${name} plugin is required, but its toolkit was not found. ${remedy}")
  endif()
  message(NOTICE "The ${name} plugin is left out, as its toolkit was not found. ${remedy}")
endfunction()

# libstrata_NAME.so, with the vendor header in this folder. The further arguments are the vendor's compiler and
# its flags, run directly because CMake's own support for it lags behind the toolkits' releases.
function(strata_gpu_plugin name)
  foreach(source IN LISTS STRATA_GPU_SOURCES)
    cmake_path(GET source STEM stem)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM COMMAND_EXPAND_LISTS
      COMMENT "Building ${name} object ${relative}"
      WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
      COMMAND ${STRATA_LAUNCHER} ${ARGN} -std=c++20 "-DSTRATA_GPU_VENDOR_HEADER=<plugins/${name}/vendor.hpp>"
        -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/sdk/include -I${PROJECT_SOURCE_DIR}/sdk/reference/include
        -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  strata_plugin(${name} ${objects})
  target_link_libraries(strata_${name}_plugin PRIVATE strata_reference)
endfunction()
