# libwalsift.a: the public interface, with the layers behind it.
add_library(walsift_api STATIC walsift.cpp)
foreach(layer IN ITEMS base pg storage wal redo catalog rows)
  target_sources(walsift_api PRIVATE $<TARGET_OBJECTS:walsift_${layer}>)
endforeach()
set_target_properties(walsift_api PROPERTIES OUTPUT_NAME walsift)
target_include_directories(walsift_api PUBLIC "${PROJECT_SOURCE_DIR}/lib/include")
target_link_libraries(walsift_api PRIVATE walsift_rows)
walsift_warnings(walsift_api)
