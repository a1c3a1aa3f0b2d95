pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET GLOBAL liblz4)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
walsift_layer(pg USES base LINKS PkgConfig::LZ4 PkgConfig::ZSTD)
