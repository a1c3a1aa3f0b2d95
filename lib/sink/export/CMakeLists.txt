walsift_layer(export USES columnar LINKS nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::LZ4)
