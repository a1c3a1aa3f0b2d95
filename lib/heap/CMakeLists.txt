walsift_stage(heap USES pg)
