find_package(BZip2 REQUIRED GLOBAL)
find_package(LibArchive REQUIRED GLOBAL)
find_package(LibLZMA REQUIRED GLOBAL)
find_package(pugixml REQUIRED GLOBAL)
find_package(Snappy REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET GLOBAL libdeflate)
pkg_check_modules(BROTLI REQUIRED IMPORTED_TARGET GLOBAL libbrotlidec)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET GLOBAL libsodium)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
walsift_layer(storage USES pg LINKS BZip2::BZip2 LibArchive::LibArchive LibLZMA::LibLZMA PkgConfig::LZ4
              PkgConfig::DEFLATE PkgConfig::ZSTD ZLIB::ZLIB nlohmann_json::nlohmann_json CURL::libcurl
              OpenSSL::Crypto pugixml::pugixml Snappy::snappy PkgConfig::BROTLI PkgConfig::SODIUM PkgConfig::XXHASH)
