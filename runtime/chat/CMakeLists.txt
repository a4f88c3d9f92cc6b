strata_library(chat strata_engine strata_gguf strata_text strata::fmt strata::json)
target_compile_options(strata_chat PRIVATE -O1)  # nlohmann/json compiles much faster so
