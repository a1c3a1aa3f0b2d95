walsift_layer(columnar USES rows LINKS PkgConfig::ZSTD nlohmann_json::nlohmann_json OpenSSL::Crypto)
target_compile_definitions(walsift_columnar PRIVATE WALSIFT_VERSION="${PROJECT_VERSION}")
