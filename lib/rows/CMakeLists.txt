walsift_stage(rows USES catalog)
