"""Compares mathematical expressions: by their numeric values, and failing that with SymPy."""
