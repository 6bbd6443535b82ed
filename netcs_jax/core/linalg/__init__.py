"""Dense linear algebra that is safe under `vmap` and `grad`."""
