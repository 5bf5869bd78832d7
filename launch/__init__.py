"""Launchers that start the job on every host. They need only the standard library."""
