find_package(CURL REQUIRED)
walsift_stage(clickhouse USES export LINKS CURL::libcurl)
