"""Converts Python objects to the rows that a file would give."""

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from semicot_jax.data.formats import files, requests
from semicot_jax.data.formats.chains_file import to_row
from semicot_jax.data.formats.questions import Label
from semicot_jax.errors import UserError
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
    many = isinstance(items, Iterable) and not (isinstance(items, Mapping) or _is_pydantic(items))
    for number, item in enumerate(items if many else [items], 1):
        try:
            values: Any = {"question": item} if texts and isinstance(item, str) else _plain(item)
        except RecursionError:
            raise UserError(
                f"{name}, item {number}: it contains itself. Pass a dict of the fields to read."
            ) from None
        values = values | {c: Label(values[c], classes[c]) for c in classes} if classes else values
        found.append(files.as_row(number, f"{name}, item {number}", values))
    return found


def _plain(value: Any) -> Any:
    """Converts a value to dicts, lists and scalars. A missing value becomes None."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Sampled):
        kinds = {chain.greedy for chain in value.chains}
        return to_row(value) | {requests.GREEDY: kinds.pop() if len(kinds) == 1 else None}
    if isinstance(value, Question):
        return to_row(Sampled(value, ())) | {"chain": value.chain}
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str | bytes):
        return [*map(_plain, value)]
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    if is_nan or type(value).__name__ == "NAType":
        return None
    if isinstance(value, np.generic):  # a float32 0.1 would widen to 0.10000000149
        return str(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, str | float) or (fields := _attributes(value)) is None:
        return value
    return {name: _plain(each) for name, each in fields.items() if not name.startswith("_")}


def _attributes(value: Any) -> dict[str, Any] | None:
    """Returns the attributes of a library's object, or None for a single value such as a date."""
    if _is_pydantic(value):
        return dict(value)  # with the fields that a server adds, such as `reasoning`
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    # A Fraction, a UUID or a path has slots too, and stands for the text that it prints.
    if not hasattr(value, "__dict__") and (not slots or type(value).__str__ is not object.__str__):
        return None
    return {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})


def _is_pydantic(value: Any) -> bool:
    return hasattr(type(value), "model_fields")
