walsift_stage(rmgr USES pg)
