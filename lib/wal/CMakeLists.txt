walsift_layer(wal USES storage)
