find_package(SQLite3 REQUIRED GLOBAL)
walsift_layer(redo USES wal LINKS SQLite::SQLite3)
