# The first report ends the program, and the standard library checks its indexes too.
if(WALSIFT_SANITIZE)
  add_compile_options(-fsanitize=${WALSIFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${WALSIFT_SANITIZE})
endif()

if(WALSIFT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Without optimization, these headers are two fifths of the time that a file takes to compile.
function(walsift_share_headers target)
  if(NOT WALSIFT_SANITIZE OR WALSIFT_FUZZ)
    return()
  elseif(NOT target STREQUAL "walsift_base")
    target_precompile_headers(${target} REUSE_FROM walsift_base)
  else()
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <functional> <map> <memory> <mutex> <optional>
                              <ranges> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)
  endif()
endfunction()
