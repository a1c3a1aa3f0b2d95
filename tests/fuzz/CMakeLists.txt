add_library(fuzz_support OBJECT support.cpp)
target_link_libraries(fuzz_support PUBLIC walsift_catalog)
add_custom_target(fuzzers)

# add_fuzzer(NAME [stage...]) makes NAME_fuzzer.cpp a program, which tools/fuzz runs.
function(add_fuzzer name)
  list(TRANSFORM ARGN PREPEND walsift_)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_support ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

add_fuzzer(values)
add_fuzzer(entries filter)
add_fuzzer(records dump)
add_fuzzer(rows print)
add_fuzzer(pages inspect)
add_fuzzer(files backup export inspect)
