"""What a notebook holds, as the rows that a file would give."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from semicot_jax.data.formats import files
from semicot_jax.data.formats.chains_file import to_row
from semicot_jax.data.formats.questions import Label
from semicot_jax.records import Question, Sampled


def rows(items: Any, name: str, texts: bool = False) -> list[files.Row]:
    """Of dicts or objects, a DataFrame or a Dataset. With `texts`, a string is a question."""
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
    if isinstance(value, Sampled):
        return to_row(value)
    if isinstance(value, Question):
        return to_row(Sampled(value, ())) | {"chain": value.chain}
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [*map(_plain, value)]
    if type(value).__name__ == "NAType" or (
        isinstance(value, float | np.floating) and np.isnan(value)
    ):
        return None
    if isinstance(value, np.generic):  # a float32 0.1 would widen to 0.10000000149
        return str(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, str) or not hasattr(value, "__dict__"):
        return value
    # The objects of vLLM and of API clients.
    return _plain({name: each for name, each in vars(value).items() if not name.startswith("_")})
