walsift_stage(rmgr USES wal)
