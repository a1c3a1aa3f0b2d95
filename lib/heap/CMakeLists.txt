walsift_stage(heap USES rmgr)
