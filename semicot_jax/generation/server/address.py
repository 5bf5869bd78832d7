"""Checks the address in `model.server`, before it is used, printed or written to a file."""

import urllib.parse

from semicot_jax.errors import UserError

KEY_VARIABLE = "SEMICOT_API_KEY"


def check_address(address: str) -> None:
    """Raises a `UserError` unless `address` is a base URL. No message repeats it."""
    if any(mark in address for mark in "@?#"):
        raise UserError(
            "model.server has a user, a password or a query in it, which config.json would "
            f"record. Give only the base URL, and put the key in the variable {KEY_VARIABLE}."
        )
    try:
        parts = urllib.parse.urlsplit(address)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not (is_url and address.isprintable() and " " not in address):
        raise UserError(
            "model.server must be a URL that begins with http:// or https://, such as "
            "http://localhost:8000/v1."
        )
    if parts.path.rstrip("/").endswith(("/completions", "/models", "/responses")):
        raise UserError(
            "model.server names one endpoint, but must be the base URL, which usually ends in /v1."
        )
