"""δ-MAPS: homogeneous regions and the network between them."""
