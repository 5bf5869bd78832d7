"""Writes and finds the text that `task.answer_format` describes. See docs/prompts.md."""
