strata_library(serve strata_chat strata_engine strata_text strata::boost strata::fmt strata::json Threads::Threads)
# Beast and nlohmann/json compile much faster so, and a request's time is not spent in them.
target_compile_options(strata_serve PRIVATE -O1)
