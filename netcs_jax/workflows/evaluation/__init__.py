"""Causal model evaluation of labelled fields."""
