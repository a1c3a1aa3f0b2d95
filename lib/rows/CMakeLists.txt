walsift_stage(rows USES heap)
