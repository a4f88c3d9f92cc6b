if(NOT STRATA_HIP)
  return()
endif()
include(../gpu/sources.cmake)

set(STRATA_HIP_ARCHITECTURES gfx1030 CACHE STRING "AMD architectures to compile for")

find_program(STRATA_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
find_library(STRATA_HIP_RUNTIME amdhip64 HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES lib)
if(NOT STRATA_HIPCC OR NOT STRATA_HIP_RUNTIME)
  strata_skip_plugin(HIP "For AMD cards, install ROCm (Debian and Ubuntu: hipcc libamdhip64-dev rocm-device-libs).")
  return()
endif()

list(TRANSFORM STRATA_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE flags)
if(STRATA_WERROR)
  list(APPEND flags -Werror)
endif()
strata_gpu_plugin(hip ${STRATA_HIPCC} -x hip -O2 ${flags} -fPIC -fvisibility=hidden
  -Wall -Wextra -Wno-missing-field-initializers -Wno-unused-command-line-argument
  -Wno-pass-failed)  # unrolling by a count is a hint, which a loop with a shuffle in it may decline
target_link_libraries(strata_hip_plugin PRIVATE ${STRATA_HIP_RUNTIME})
