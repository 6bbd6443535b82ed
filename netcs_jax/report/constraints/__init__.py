"""Weights and estimates, and how far to trust them."""
