find_package(SQLite3 REQUIRED)
walsift_stage(xact USES heap LINKS SQLite::SQLite3)
