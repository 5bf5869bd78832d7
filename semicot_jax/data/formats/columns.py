"""Finds a field's value in a row, under the column name that the user's source gives it."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from semicot_jax.data.formats import cells
from semicot_jax.errors import UserError

FIELDS = ("id", "question", "choices", "answer", "chain", "chains")


def resolve(columns: Mapping[str, str]) -> dict[str, str]:
    """Returns the column of every field, which is the field's own name unless `columns` has one."""
    for field in columns:
        if field not in FIELDS:
            raise UserError(f"data.columns.{field} is no field. Use one of {', '.join(FIELDS)}.")
    return {field: columns.get(field) or field for field in FIELDS}


@functools.lru_cache(maxsize=1024)  # every row has the same few names
def fold(name: str) -> str:
    """Returns a column's name without the case and spacing that vary between exports."""
    return " ".join(name.replace("_", " ").casefold().split())


def lookup(values: Any, column: str) -> Any:
    """Returns the value in a column, or None if there is none.

    A dot in `column` steps into a nested value. In a list, a number picks one item, and a name is
    looked up in every item.
    """
    head, _, rest = column.partition(".")
    if isinstance(values, list):
        if not head.isdecimal():
            return [lookup(item, column) for item in values]
        value = values[int(head)] if int(head) < len(values) else None
    elif isinstance(values, Mapping):
        if column in values:
            return values[column]
        folded = {fold(key): value for key, value in values.items()}
        if fold(column) in folded:
            return folded[fold(column)]
        value = folded.get(fold(head))
    else:
        return None
    return lookup(value, rest) if rest else value


def as_text(value: Any, field: str, origin: str) -> str:
    """Returns a single value as the text that its source wrote, or "" if it is missing."""
    if isinstance(value, str):
        if isinstance(value, cells.Damaged) and _is_needed(value, field):
            raise UserError(f"{origin}: the {field} {value.complaint}")
        # JSON can hold half of a surrogate pair, which no tokenizer or UTF-8 file accepts.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        try:
            return value.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise UserError(f"{origin}: the {field} is not UTF-8 text.") from error
    if isinstance(value, list) and len(value) <= 1:
        return as_text(value[0] if value else None, field, origin)
    if isinstance(value, list | dict):
        part = next(iter(value), "NAME") if isinstance(value, dict) else 0
        raise UserError(
            f"{origin}: expected one text as the {field}, found {str(value)[:60]}. Name the part "
            f"that holds it, as in --config.data.columns.{field}=COLUMN.{part}"
        )
    return str(value)


def _is_needed(cell: cells.Damaged, field: str) -> bool:
    """Returns whether a damaged cell matters. Any text is an id, and most fields are optional."""
    return field in ("question", "chains") if cell is cells.MISSING else field != "id"


def as_cell(value: Any, field: str, origin: str) -> str:
    """Returns `as_text` without the padding of exports and the no-break spaces of pasted text."""
    return as_text(value, field, origin).replace("\xa0", " ").strip("\0").strip()


def missing(field: str, column: str, values: Mapping[str, Any], origin: str) -> UserError:
    """Returns the error for a row that lacks a required field."""
    if fold(column) in map(fold, values):
        return UserError(f"{origin}: {column!r} is empty. Fill it in or remove the row.")
    return UserError(
        f"{origin}: no column {column!r} among {[*filter(str.isprintable, values)][:20]}. "
        f"Name the right one with --config.data.columns.{field}=NAME."
    )
