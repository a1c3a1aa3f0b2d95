# libwalsift.a: the public interface, with the stages behind it.
list(FIND WALSIFT_STAGES filter last)
math(EXPR count "${last} + 1")
list(SUBLIST WALSIFT_STAGES 0 ${count} stages)

add_library(walsift_api STATIC walsift.cpp)
foreach(stage IN LISTS stages)
  target_sources(walsift_api PRIVATE $<TARGET_OBJECTS:walsift_${stage}>)
endforeach()
set_target_properties(walsift_api PROPERTIES OUTPUT_NAME walsift)
target_include_directories(walsift_api PUBLIC "${PROJECT_SOURCE_DIR}/lib/include")
target_link_libraries(walsift_api PRIVATE walsift_filter)
walsift_warnings(walsift_api)
