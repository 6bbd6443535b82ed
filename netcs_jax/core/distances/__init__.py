"""Distances between a member and a reference."""
