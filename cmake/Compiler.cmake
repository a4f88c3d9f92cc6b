# Language level, warnings and optimisation for all host code.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions stay on: they guard our own bugs and are not in hot loops.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

find_program(STRATA_CCACHE ccache)
if(STRATA_CCACHE)
  set(STRATA_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${STRATA_CCACHE})
  set(CMAKE_C_COMPILER_LAUNCHER ${STRATA_LAUNCHER})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${STRATA_LAUNCHER})
endif()

# Designated initialisers leave out optional fields on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
set(is_ci_compiler OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  set(is_ci_compiler ON)
endif()
# A warning that only another compiler knows must not stop a user's build.
option(STRATA_WERROR "Treat warnings as errors" ${is_ci_compiler})
if(STRATA_WERROR)
  add_compile_options(-Werror)
endif()
if(is_ci_compiler)
  add_compile_options(-Wno-restrict)  # GCC 12 sees overlaps in std::string that are not there (its bug 105329)
endif()

find_package(Threads REQUIRED)
if(STRATA_STATIC_CXX)
  add_link_options(-static-libstdc++ -static-libgcc)
endif()

if(STRATA_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${STRATA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STRATA_SANITIZE})
endif()
