"""Readers, splits, prompts and the workdir."""
