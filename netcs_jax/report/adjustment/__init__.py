"""Trends and their parts."""
