# Run as a script: cmake -DFOLDER=FOLDER -DOUTPUT=FILE.cpp -P embed_page.cmake
# Writes the definition of serve::page_files(), which holds the folder's text files.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.html ${FOLDER}/*.css ${FOLDER}/*.js ${FOLDER}/*.svg)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"runtime/serve/page_files.hpp\"

std::span<const strata::serve::PageFile> strata::serve::page_files() {
  static constexpr PageFile files[]{
${entries}  };
  return files;
}
")
