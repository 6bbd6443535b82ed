"""Causal graphs in other programs' forms."""
