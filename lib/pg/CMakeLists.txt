walsift_stage(pg USES base)
