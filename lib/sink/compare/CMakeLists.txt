walsift_layer(compare USES clickhouse LINKS PkgConfig::XXHASH)
