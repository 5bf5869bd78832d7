"""A teacher behind an OpenAI-compatible server. See docs/server.md."""
