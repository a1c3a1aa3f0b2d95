foreach(sink IN ITEMS text columnar export clickhouse)
  add_subdirectory(${sink})
endforeach()
