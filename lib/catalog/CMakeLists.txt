find_package(PostgreSQL REQUIRED GLOBAL)
walsift_layer(catalog USES redo LINKS nlohmann_json::nlohmann_json PostgreSQL::PostgreSQL)
