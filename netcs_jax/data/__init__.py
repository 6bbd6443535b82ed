"""From files and xarray objects to plain arrays."""
