"""The files of a run: its lock, its outputs, and its cache of chains and checkpoints."""
