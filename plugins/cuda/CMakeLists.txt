if(NOT STRATA_CUDA)
  return()
endif()
include(../gpu/sources.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/GpuArchitectures.cmake)

set(STRATA_CUDA_ARCHITECTURES "" CACHE STRING
  "Compute capabilities to compile for, such as 86;90. Empty: those of this machine's cards, or else 86")
option(STRATA_CUDA_PORTABLE "Use the portable kernels that HIP uses, in place of the tensor cores" OFF)

find_program(STRATA_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(STRATA_NVCC)
  file(REAL_PATH ${STRATA_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  find_path(STRATA_CUDA_HEADERS cuda.h HINTS ${nvcc_folder}/../include /usr/local/cuda/include NO_CMAKE_FIND_ROOT_PATH)
  execute_process(COMMAND ${STRATA_NVCC} --version OUTPUT_VARIABLE nvcc_version)
endif()
if(NOT STRATA_CUDA_HEADERS OR NOT nvcc_version MATCHES "release (1[2-9]|[2-9][0-9])\\.")
  strata_skip_plugin(CUDA "For NVIDIA cards, install the CUDA toolkit 12 or later and put nvcc on the PATH.")
  return()
endif()

strata_cuda_architecture_flags(flags ${STRATA_NVCC} "${STRATA_CUDA_ARCHITECTURES}")
if(STRATA_CUDA_PORTABLE)
  list(APPEND flags -DSTRATA_GPU_PORTABLE)
endif()
if(STRATA_WERROR AND nvcc_version MATCHES "release 13\\.0,")  # CI's; another's warnings must not stop a build
  list(APPEND flags -Werror=all-warnings -Xcompiler=-Werror)
endif()

strata_gpu_plugin(cuda OVER_DRIVER DEVICE_ONLY -fatbin DRIVER_HEADERS ${STRATA_CUDA_HEADERS}
  COMPILE ${STRATA_NVCC} -x cu -O2 ${flags}
  -Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra,-Wno-missing-field-initializers,-Wno-unknown-pragmas)
strata_plugin_pci_vendor(cuda 10de)
target_sources(strata_cuda_plugin PRIVATE ${STRATA_SYSTEM}/system.cpp)
target_link_libraries(strata_cuda_plugin PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
