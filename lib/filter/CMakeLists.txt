find_package(nlohmann_json REQUIRED)
find_library(PG_QUERY_LIBRARY pg_query REQUIRED)
walsift_stage(filter USES rows types LINKS nlohmann_json::nlohmann_json "${PG_QUERY_LIBRARY}")
