# The first report ends the program, and the standard library checks its indexes too.
if(WALSIFT_SANITIZE)
  add_compile_options(-fsanitize=${WALSIFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${WALSIFT_SANITIZE})
endif()

if(WALSIFT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
