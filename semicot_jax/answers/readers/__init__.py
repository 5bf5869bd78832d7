"""The reader of each built-in answer type, which turns a statement into a canonical answer."""
