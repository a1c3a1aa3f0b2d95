walsift_layer(text USES rows LINKS PkgConfig::SODIUM)
target_compile_definitions(walsift_text PRIVATE WALSIFT_VERSION="${PROJECT_VERSION}")
