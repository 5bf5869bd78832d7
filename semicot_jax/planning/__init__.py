"""Estimates a job's memory and speed on devices that need not be present."""
