walsift_layer(stream USES text export LINKS nlohmann_json::nlohmann_json)
