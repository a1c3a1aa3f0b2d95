walsift_stage(print USES filter)
