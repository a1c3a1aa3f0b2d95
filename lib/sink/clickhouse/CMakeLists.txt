walsift_layer(clickhouse USES export LINKS CURL::libcurl)
