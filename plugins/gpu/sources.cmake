# The GPU plugin is written once. Each vendor's folder, and the tests' simulator, compiles these files.
file(GLOB_RECURSE STRATA_GPU_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
list(FILTER STRATA_GPU_SOURCES EXCLUDE REGEX "/plugins/gpu/driver/")

# Leaves a plugin out because of a missing toolkit, unless every plugin is required.
function(strata_skip_plugin name remedy)
  if(STRATA_REQUIRE_ALL_PLUGINS)
    message(FATAL_ERROR "The ${name} plugin is required, but its toolkit was not found. ${remedy}")
  endif()
  message(NOTICE "The ${name} plugin is left out, as its toolkit was not found. ${remedy}")
endfunction()

# Sets RESULT to the files for a vendor's compiler, which spends most of a small file's time on headers. So those go in
# batches. The products stay apart: their kernels take long, and many cores can share them.
function(strata_gpu_units result)
  set(small ${STRATA_GPU_SOURCES})
  list(FILTER small EXCLUDE REGEX "/plugins/gpu/products/")
  set(units ${STRATA_GPU_SOURCES})
  list(REMOVE_ITEM units ${small})
  list(LENGTH small count)
  math(EXPR last "${count} - 1")
  set(batch_size 7)
  foreach(first RANGE 0 ${last} ${batch_size})
    list(SUBLIST small ${first} ${batch_size} batch)
    list(JOIN batch "\"\n#include \"" includes)
    file(CONFIGURE OUTPUT batch_${first}.cpp CONTENT "#include \"@includes@\"\n" @ONLY)
    list(APPEND units ${CMAKE_CURRENT_BINARY_DIR}/batch_${first}.cpp)
  endforeach()
  set(${result} ${units} PARENT_SCOPE)
endfunction()

# The plugin NAME, with the vendor header in this folder. COMPILE is the vendor's compiler and its flags, run directly
# because CMake's own support for it lags behind the toolkits' releases.
#
# That cannot compile for Windows. There, DEVICE_ONLY makes it write the kernels alone, and our compiler embeds them in
# the host's side, which reaches the driver through driver.cpp. OVER_DRIVER asks for that way on any system.
function(strata_gpu_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OVER_DRIVER" "" "COMPILE;DEVICE_ONLY;DRIVER_HEADERS")
  set(common -std=c++20 -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/sdk/include
    -I${PROJECT_SOURCE_DIR}/sdk/reference/include)
  set(compile ${STRATA_LAUNCHER} ${arg_COMPILE} ${common} "-DSTRATA_GPU_VENDOR_HEADER=<plugins/${name}/vendor.hpp>")
  set(product -c)
  if(WIN32)
    set(product ${arg_DEVICE_ONLY})
    separate_arguments(target_flags UNIX_COMMAND "${CMAKE_CXX_FLAGS}")
    list(TRANSFORM arg_DRIVER_HEADERS PREPEND -idirafter OUTPUT_VARIABLE driver_flags)
    set(host_pass ${CMAKE_CXX_COMPILER} ${target_flags} ${driver_flags} ${common} -O2 -w -x cuda --cuda-host-only
      -nocudainc -nocudalib -Xclang -target-sdk-version=12.0 -include plugins/gpu/driver/host_pass.hpp
      "-DSTRATA_GPU_VENDOR_HEADER=<plugins/${name}/driver.hpp>")
  endif()

  strata_gpu_units(units)
  foreach(source IN LISTS units)
    cmake_path(GET source STEM stem)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
    set(output ${object})
    if(WIN32)
      set(output ${CMAKE_CURRENT_BINARY_DIR}/${stem}.kernels)
      add_custom_command(OUTPUT ${object} DEPENDS ${output} DEPFILE ${object}.d VERBATIM COMMAND_EXPAND_LISTS
        COMMENT "Building the host's side of ${name} object ${stem}"
        COMMAND ${host_pass} -Xclang -fcuda-include-gpubinary -Xclang ${output} -MD -MF ${object}.d -c ${source}
          -o ${object})
    endif()
    add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${output}.d VERBATIM COMMAND_EXPAND_LISTS
      COMMENT "Building ${name} object ${stem}"
      WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
      COMMAND ${compile} -MD -MF ${output}.d ${product} ${source} -o ${output})
    list(APPEND objects ${object})
  endforeach()
  strata_plugin(${name} ${objects})
  target_link_libraries(strata_${name}_plugin PRIVATE strata_reference)
  if(WIN32 OR arg_OVER_DRIVER)
    set(layer ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/driver)
    target_sources(strata_${name}_plugin PRIVATE driver.cpp ${layer}/kernels.cpp ${layer}/${STRATA_SYSTEM}/library.cpp)
    target_include_directories(strata_${name}_plugin SYSTEM PRIVATE ${arg_DRIVER_HEADERS})
  endif()
endfunction()
