"""Reads questions and chains from files, datasets and Python objects."""
