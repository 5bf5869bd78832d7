"""Holds a reader for each built-in answer type. Each is a module that fits `claims.Reader`."""
