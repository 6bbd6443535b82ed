"""Distances of members to the references and to each other."""
