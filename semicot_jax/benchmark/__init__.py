"""Measures the throughput of sampling and training, and checks new hardware."""
