walsift_layer(inspect USES text LINKS nlohmann_json::nlohmann_json)
