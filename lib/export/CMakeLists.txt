find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
walsift_stage(export USES native parquet LINKS nlohmann_json::nlohmann_json OpenSSL::Crypto)
