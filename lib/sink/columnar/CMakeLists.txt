walsift_layer(columnar USES rows LINKS PkgConfig::ZSTD)
target_compile_definitions(walsift_columnar PRIVATE WALSIFT_VERSION="${PROJECT_VERSION}")
