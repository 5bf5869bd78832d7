"""Converts Python objects to the rows that a file would give."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from semicot_jax.data.formats import files
from semicot_jax.data.formats.chains_file import to_row
from semicot_jax.data.formats.questions import Label
from semicot_jax.records import Question, Sampled


def rows(items: Any, name: str, texts: bool = False) -> list[files.Row]:
    """Returns a row for each item.

    Args:
        items: Dicts or other objects, a pandas DataFrame, or a Hugging Face Dataset.
        name: What error messages call the items.
        texts: Whether an item may be a string, which is then a question's text.
    """
    if hasattr(items, "to_records"):
        items = items.to_dict("records")
    features = getattr(items, "features", None) or {}
    classes = {column: tuple(f.names) for column, f in features.items() if hasattr(f, "names")}
    found = []
    many = isinstance(items, Iterable) and not isinstance(items, Mapping)
    for number, item in enumerate(items if many else [items], 1):
        values: Any = {"question": item} if texts and isinstance(item, str) else _plain(item)
        values = values | {c: Label(values[c], classes[c]) for c in classes} if classes else values
        found.append(files.as_row(number, f"{name}, item {number}", values))
    return found


def _plain(value: Any) -> Any:
    """Converts a value to dicts, lists and scalars. A missing value becomes None."""
    if isinstance(value, Sampled):
        return to_row(value)
    if isinstance(value, Question):
        return to_row(Sampled(value, ())) | {"chain": value.chain}
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [*map(_plain, value)]
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    if is_nan or type(value).__name__ == "NAType":
        return None
    if isinstance(value, np.generic):  # a float32 0.1 would widen to 0.10000000149
        return str(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, str) or not hasattr(value, "__dict__"):
        return value
    # The objects of vLLM and of API clients are read by their public attributes.
    return _plain({name: each for name, each in vars(value).items() if not name.startswith("_")})
