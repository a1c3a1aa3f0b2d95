find_package(fmt REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)
walsift_layer(base)
target_link_libraries(walsift_base PUBLIC fmt::fmt Threads::Threads)
