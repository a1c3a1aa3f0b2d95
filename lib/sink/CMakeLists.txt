foreach(sink IN ITEMS text columnar export stream extract clickhouse)
  add_subdirectory(${sink})
endforeach()
