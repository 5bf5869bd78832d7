"""Loads a run's questions as checked, disjoint splits."""
