walsift_stage(dump USES rmgr)
