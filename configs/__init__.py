"""The shipped configs. Each file's `get_config` says what runs."""
