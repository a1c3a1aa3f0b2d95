walsift_stage(parquet USES batch)
target_compile_definitions(walsift_parquet PRIVATE WALSIFT_VERSION="${PROJECT_VERSION}")
