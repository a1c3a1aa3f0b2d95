walsift_layer(text USES rows)
