# Builds for Windows on Linux: Clang, with the headers and libraries that scripts/windows.sh puts in
# $STRATA_WINDOWS_TOOLS. The result needs only DLLs that Windows 10 has.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
set(STRATA_WINDOWS_TOOLS $ENV{STRATA_WINDOWS_TOOLS} CACHE PATH "What scripts/windows.sh has set up")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES STRATA_WINDOWS_TOOLS)
set(mingw ${STRATA_WINDOWS_TOOLS}/mingw)
set(runtime ${mingw}/x86_64-w64-mingw32/sysroot/usr)

set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_RC_COMPILER ${mingw}/bin/x86_64-w64-mingw32-windres)
set(CMAKE_RC_FLAGS_INIT --preprocessor=cpp)
set(CMAKE_AR ${mingw}/bin/x86_64-w64-mingw32-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${mingw}/bin/x86_64-w64-mingw32-ranlib CACHE FILEPATH "")
set(CMAKE_STRIP ${mingw}/bin/x86_64-w64-mingw32-strip CACHE FILEPATH "")

# That libstdc++ emulates thread-local storage.
set(CMAKE_C_FLAGS_INIT "--target=x86_64-w64-mingw32 --sysroot=${mingw} -idirafter ${runtime}/include -femulated-tls \
-D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-B${runtime}/lib -L${runtime}/lib -fuse-ld=lld -static -pthread")
endforeach()

set(CMAKE_FIND_ROOT_PATH ${STRATA_WINDOWS_TOOLS}/libraries)
list(APPEND CMAKE_SYSTEM_PREFIX_PATH /)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
