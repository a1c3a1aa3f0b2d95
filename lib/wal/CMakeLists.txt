walsift_stage(wal USES archive)
