find_package(nlohmann_json REQUIRED)
walsift_stage(backup USES catalog LINKS nlohmann_json::nlohmann_json)
