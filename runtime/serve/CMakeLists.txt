strata_library(serve strata_host strata::boost strata::fmt strata::json Threads::Threads)
# Beast and nlohmann/json compile much faster so, and a request's time is not spent in them.
target_compile_options(strata_serve PRIVATE -O1)
if(STRATA_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Asio has fences, which ThreadSanitizer does not see. That can add a report, but hide none.
  target_compile_options(strata_serve PRIVATE -Wno-tsan)
endif()

file(GLOB files CONFIGURE_DEPENDS page/*)
list(TRANSFORM files REPLACE ".*/" "" OUTPUT_VARIABLE names)

# The page's libraries come from packages, and are served as page/lib/NAME.
macro(strata_page_library name package)
  find_file(STRATA_PAGE_${name} NAMES ${ARGN} PATH_SUFFIXES share/javascript share/nodejs NO_CMAKE_FIND_ROOT_PATH
    PATHS /usr /usr/local)
  if(NOT STRATA_PAGE_${name})
    message(FATAL_ERROR "${name} was not found. Install it (Debian and Ubuntu: ${package}), or use scripts/run.")
  endif()
  set_property(GLOBAL APPEND PROPERTY STRATA_THIRD_PARTY_PACKAGES ${package})
  list(APPEND names lib/${name})
  list(APPEND files ${STRATA_PAGE_${name}})
endmacro()
strata_page_library(highlight.js libjs-highlight.js highlight.js/highlight.min.js)
strata_page_library(katex.css libjs-katex katex/katex.min.css)
strata_page_library(katex.js libjs-katex katex/katex.min.js)
strata_page_library(marked.js libjs-marked marked/marked.min.js)
strata_page_library(purify.js node-dompurify dompurify/dist/purify.min.js)
cmake_path(GET STRATA_PAGE_katex.css PARENT_PATH katex_folder)
file(GLOB fonts RELATIVE ${katex_folder} ${katex_folder}/fonts/*.woff2)
foreach(font IN LISTS fonts)
  list(APPEND names lib/${font})
  list(APPEND files ${katex_folder}/${font})
endforeach()
set_property(GLOBAL APPEND PROPERTY STRATA_THIRD_PARTY_PACKAGES fonts-katex)

set(embed_page ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake)
add_custom_command(OUTPUT page_files.cpp DEPENDS ${files} ${embed_page} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DNAMES=${names}" "-DFILES=${files}" -DOUTPUT=page_files.cpp -P ${embed_page})
target_sources(strata_serve PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
