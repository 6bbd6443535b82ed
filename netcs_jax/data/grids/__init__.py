"""Where cells are, and the maps between grids."""
