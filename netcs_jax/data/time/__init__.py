"""Dates, months and seasons on any calendar."""
