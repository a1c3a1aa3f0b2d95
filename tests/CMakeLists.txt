find_package(GTest REQUIRED)

add_custom_target(unit_tests)

# tests/<stage>/*.cpp become the program <stage>_test.
foreach(stage IN LISTS WALSIFT_STAGES)
  file(GLOB sources CONFIGURE_DEPENDS ${stage}/*.cpp)
  if(sources)
    add_executable(${stage}_test ${sources})
    target_include_directories(${stage}_test PRIVATE .)
    target_compile_options(${stage}_test PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
    target_compile_definitions(${stage}_test PRIVATE WALSIFT_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")
    target_link_libraries(${stage}_test PRIVATE walsift_${stage} GTest::gmock_main)
    add_test(NAME ${stage} COMMAND ${stage}_test)
    add_dependencies(unit_tests ${stage}_test)
  endif()
endforeach()
