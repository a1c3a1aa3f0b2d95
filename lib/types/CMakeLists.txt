walsift_stage(types USES heap)
