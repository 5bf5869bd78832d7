"""Programs that read their work as JSON on standard input, and print a line of JSON per repeat.

Each stands alone and imports nothing of ours, so that it runs in its peer's own environment.
"""
