walsift_stage(native USES batch)
