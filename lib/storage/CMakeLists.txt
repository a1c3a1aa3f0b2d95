find_package(BZip2 REQUIRED GLOBAL)
find_package(LibArchive REQUIRED GLOBAL)
find_package(LibLZMA REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET GLOBAL libdeflate)
walsift_layer(storage USES pg LINKS BZip2::BZip2 LibArchive::LibArchive LibLZMA::LibLZMA PkgConfig::LZ4
              PkgConfig::DEFLATE PkgConfig::ZSTD ZLIB::ZLIB nlohmann_json::nlohmann_json)
