"""Modes, networks and F1 scores."""
