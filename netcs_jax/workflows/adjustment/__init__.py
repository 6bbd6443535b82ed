"""Dynamical adjustment of labelled data."""
