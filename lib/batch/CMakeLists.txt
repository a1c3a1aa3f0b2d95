walsift_stage(batch USES filter LINKS PkgConfig::ZSTD)
