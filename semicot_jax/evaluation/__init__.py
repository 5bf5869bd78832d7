"""Measures the gate and the models against gold answers, and compares them statistically."""
