"""Programs that read their work as JSON on standard input, and print a line of JSON per repeat.

Each imports nothing from this package, so that it can run in its baseline's own environment.
"""
