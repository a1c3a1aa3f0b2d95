find_package(GTest REQUIRED)

add_custom_target(unit_tests)

# tests/<layer>/*.cpp become the program <layer>_test.
get_property(layers GLOBAL PROPERTY WALSIFT_LIBRARIES)
list(TRANSFORM layers REPLACE ^walsift_ "")
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_include_directories(${layer}_test PRIVATE .)
    target_compile_options(${layer}_test PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
    target_compile_definitions(${layer}_test PRIVATE WALSIFT_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")
    target_link_libraries(${layer}_test PRIVATE walsift_${layer} GTest::gmock_main)
    add_test(NAME ${layer} COMMAND ${layer}_test)
    add_dependencies(unit_tests ${layer}_test)
  endif()
endforeach()

# The end-to-end tests hold what it reads against each backup tool's own restore.
add_executable(restore-backup restore/main.cpp)
target_link_libraries(restore-backup PRIVATE walsift_storage)
set_target_properties(restore-backup PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
