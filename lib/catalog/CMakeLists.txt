find_package(nlohmann_json REQUIRED)
find_package(PostgreSQL REQUIRED)
walsift_stage(catalog USES xact types LINKS nlohmann_json::nlohmann_json PostgreSQL::PostgreSQL)
