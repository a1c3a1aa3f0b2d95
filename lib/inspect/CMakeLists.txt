find_package(nlohmann_json REQUIRED)
walsift_stage(inspect USES dump print LINKS nlohmann_json::nlohmann_json)
