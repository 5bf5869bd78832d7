"""Clusters, entropy and the gate."""
