"""The step audit, which checks the equations that a chain states. `audit.py` is its entry point."""
