"""Constrained projections of warming."""
