"""Throughput of sampling and training, beside the roofline and the peers."""
