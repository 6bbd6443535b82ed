"""Dynamical adjustment: the part of temperature that circulation explains."""
