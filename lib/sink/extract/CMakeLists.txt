walsift_layer(extract USES text export)
