foreach(sink IN ITEMS text columnar export stream extract clickhouse compare)
  add_subdirectory(${sink})
endforeach()
