# The kinds of target that a folder can be.
# What differs between systems lies in folders named posix and windows. There, the program is at the top of its tree,
# for a double click.
if(WIN32)
  set(STRATA_SYSTEM windows)
  set(STRATA_OTHER_SYSTEM posix)
  set(STRATA_PROGRAM_FOLDER .)
  set(STRATA_TEST_FOLDER .)
  set(STRATA_TEST_FILTER "~[posix]~[.]")
  set(CMAKE_SHARED_MODULE_PREFIX_CXX "")
  set(CMAKE_SHARED_MODULE_PREFIX_C "")
else()
  set(STRATA_SYSTEM posix)
  set(STRATA_OTHER_SYSTEM windows)
  set(STRATA_PROGRAM_FOLDER bin)
  set(STRATA_TEST_FOLDER tests)
endif()
set(STRATA_BINARY_DIR ${PROJECT_BINARY_DIR}/${STRATA_PROGRAM_FOLDER})
set(STRATA_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/strata)

# After this long a test program counts as hung.
set(STRATA_TEST_SECONDS 1200)
if(STRATA_SANITIZE)
  set(STRATA_TEST_SECONDS 7200)
endif()

# Adds every folder of `parent` that has a CMakeLists.txt.
function(strata_add_folders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Compiles a target's files in batches, since most of a file's time goes to its headers. Those of one system stay apart,
# with the macros of its headers.
function(strata_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  file(GLOB_RECURSE system_sources ${STRATA_SYSTEM}/*.cpp)
  set_source_files_properties(${system_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The static library strata_NAME, of this folder's .cpp files but main.cpp. Further arguments are what it links. The
# everyday build compiles each file alone, which is quick after an edit, and finds a missing #include.
function(strata_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(FILTER sources EXCLUDE REGEX "^(main\\.cpp$|${STRATA_OTHER_SYSTEM}/)")
  add_library(strata_${name} STATIC ${sources})
  target_include_directories(strata_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(strata_${name} PUBLIC ${ARGN})
  if(WIN32 OR STRATA_SANITIZE)
    strata_compile_in_batches(strata_${name})
    target_compile_options(strata_${name} PRIVATE -Wno-shadow)  # one file's names are nothing to the next
  endif()
endfunction()

# Each file FOLDER/X.cpp defines the constant X of TYPE, which HEADER declares in strata::NAME. This adds all_FOLDER(),
# which lists them, to the library strata_NAME.
function(strata_list_constants name folder type header)
  file(GLOB constants CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${folder}/*.cpp)
  list(TRANSFORM constants REPLACE "\\.cpp$" "")
  list(JOIN constants ", " names)
  list(JOIN constants ", &" addresses)
  file(CONFIGURE OUTPUT all_${folder}.cpp CONTENT [[
#include "${header}"
namespace strata::${name} {
extern const ${type} ${names};
std::span<const ${type}* const> all_${folder}() {
  static constexpr const ${type}* all[]{&${addresses}};
  return all;
}
}
]])
  target_sources(strata_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_${folder}.cpp)
endfunction()

# libstrata_NAME.so, from the sources given, as the target strata_NAME_plugin. It exports the entry point alone.
function(strata_plugin name)
  add_library(strata_${name}_plugin MODULE ${ARGN})
  set_target_properties(strata_${name}_plugin PROPERTIES
    OUTPUT_NAME strata_${name} LIBRARY_OUTPUT_DIRECTORY ${STRATA_PLUGIN_DIR} LINKER_LANGUAGE CXX)
  target_include_directories(strata_${name}_plugin PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(strata_${name}_plugin PRIVATE strata_sdk)
  if(WIN32)
    target_link_libraries(strata_${name}_plugin PRIVATE strata_toolchain_mends)
    return()
  endif()
  target_link_options(strata_${name}_plugin PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/sdk/plugin.map)
  if(NOT STRATA_SANITIZE)
    target_link_options(strata_${name}_plugin PRIVATE -Wl,--no-undefined)
  endif()
endfunction()

# Marks the plugin NAME as serving the cards of one PCI vendor. The host's compiler does that, not the vendor's.
function(strata_plugin_pci_vendor name id)
  file(CONFIGURE OUTPUT pci_vendor.cpp CONTENT "#include <strata/plugin.h>\nSTRATA_PLUGIN_PCI_VENDOR(${id});\n")
  target_sources(strata_${name}_plugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/pci_vendor.cpp)
endfunction()

# build/tests/test_NAME, of this folder's .cpp files. Further arguments are what it links. Windows leaves out the cases
# that are tagged [posix].
function(strata_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${STRATA_SYSTEM}/*.cpp)
  add_executable(test_${name} ${sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${STRATA_TEST_FOLDER})
  target_compile_options(test_${name} PRIVATE -O0)  # the tests' own code is not hot, and compiles much faster
  strata_compile_in_batches(test_${name})
  target_link_libraries(test_${name} PRIVATE strata_test_support ${ARGN})
  add_test(NAME ${name} COMMAND test_${name} ${STRATA_TEST_FILTER} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${STRATA_TEST_SECONDS})
endfunction()

# build/tests/plugins/NAME/libstrata_NAME.so, from the sources given, as the target test_plugin_NAME. It has a folder to
# itself, so that a test sees only the plugins that it names.
function(strata_test_plugin name)
  add_library(test_plugin_${name} MODULE ${ARGN})
  set_target_properties(test_plugin_${name} PROPERTIES
    OUTPUT_NAME strata_${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/${name})
endfunction()

# The target NAME, which builds every folder added so far.
function(strata_group_folders name)
  add_custom_target(${name})
  get_directory_property(folders SUBDIRECTORIES)
  foreach(folder IN LISTS folders)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    if(targets)
      add_dependencies(${name} ${targets})
    endif()
  endforeach()
endfunction()
