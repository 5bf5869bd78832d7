"""Statistics, and the summary that a run prints."""
