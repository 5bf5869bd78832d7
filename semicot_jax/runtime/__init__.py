"""Manages the devices, the hosts, worker processes and progress output."""
