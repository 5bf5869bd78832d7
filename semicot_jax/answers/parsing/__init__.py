"""The pieces of text analysis that the readers share: markers, markup, numerals and sentences."""
