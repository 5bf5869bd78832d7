"""Devices, hosts and progress output."""
