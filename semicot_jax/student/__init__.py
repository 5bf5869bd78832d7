"""Trains the student and its controls on pseudo-labels, tests them, and exports the student."""
