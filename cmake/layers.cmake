# GCC 12 reports false overlaps inside std::string (its bug 105329), hence -Wno-restrict.
# In a unity build it takes source files for headers, hence -Wno-subobject-linkage.
function(walsift_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wno-missing-field-initializers
                                           $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-subobject-linkage>
                                           $<$<BOOL:${WALSIFT_WERROR}>:-Werror>)
endfunction()

# walsift_layer(NAME [USES layer...] [LINKS library...]) makes the calling folder the library walsift_NAME.
function(walsift_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(walsift_${name} STATIC ${sources})
  # A unity build joins the files of each folder.
  set_target_properties(walsift_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
  list(TRANSFORM arg_USES PREPEND walsift_)
  target_include_directories(walsift_${name} PUBLIC "${PROJECT_SOURCE_DIR}/lib")
  target_link_libraries(walsift_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
  walsift_warnings(walsift_${name})
  set_property(GLOBAL APPEND PROPERTY WALSIFT_LIBRARIES walsift_${name})
endfunction()
