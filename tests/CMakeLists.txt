if(WIN32)
  # The others need Linux's own calls, or Python drives them.
  foreach(folder IN ITEMS support backend chat cli cpu engine experts gguf grammar image memory model platform
      prefix_cache reference serve text tokenizer)
    add_subdirectory(${folder})
  endforeach()
else()
  strata_add_folders(.)
endif()
