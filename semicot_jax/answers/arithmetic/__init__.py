"""Checks the equations that a chain states. `audit.py` is the entry point of this step audit."""
