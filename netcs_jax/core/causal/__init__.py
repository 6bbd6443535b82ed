"""Causal discovery by partial correlation, and effects along a graph."""
