strata_library(backend strata_sdk strata::boost strata::fmt ${CMAKE_DL_LIBS})
