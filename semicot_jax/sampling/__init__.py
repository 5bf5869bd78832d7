"""Samples K chains per question, and computes the KV cache of each shared prompt only once."""
