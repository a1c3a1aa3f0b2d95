foreach(sink IN ITEMS text columnar export extract clickhouse)
  add_subdirectory(${sink})
endforeach()
