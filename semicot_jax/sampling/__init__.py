"""Draws K chains per question, reading each shared prompt once."""
