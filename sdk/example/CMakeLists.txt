# Builds libstrata_example.so on its own, against an installed SDK:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(StrataExample LANGUAGES C)

find_package(StrataSDK 1.0 REQUIRED)
strata_add_plugin(example example.c)
target_link_libraries(strata_example PRIVATE Strata::reference)
