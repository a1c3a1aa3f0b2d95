find_library(PG_QUERY_LIBRARY pg_query REQUIRED)
walsift_layer(rows USES catalog LINKS nlohmann_json::nlohmann_json "${PG_QUERY_LIBRARY}")
