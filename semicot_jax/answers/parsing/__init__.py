"""Holds the text analysis that the readers share, of markers, markup, numerals and sentences."""
