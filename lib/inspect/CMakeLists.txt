walsift_stage(inspect USES dump print)
