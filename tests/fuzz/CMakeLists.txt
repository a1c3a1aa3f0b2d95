add_library(fuzz_support OBJECT support.cpp)
target_link_libraries(fuzz_support PUBLIC walsift_catalog)
add_custom_target(fuzzers)

# add_fuzzer(NAME [layer...]) makes NAME_fuzzer.cpp a program, which tools/fuzz runs.
function(add_fuzzer name)
  list(TRANSFORM ARGN PREPEND walsift_)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_support ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

add_fuzzer(values)
add_fuzzer(entries rows)
add_fuzzer(records inspect)
add_fuzzer(rows text)
add_fuzzer(pages inspect)
add_fuzzer(files export inspect)
