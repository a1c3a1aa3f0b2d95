walsift_stage(dump USES rmgr catalog filter)
