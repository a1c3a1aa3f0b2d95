walsift_stage(rows USES backup)
