"""Reads the rows of a JSONL file, or of a JSON document in any layout that pandas writes."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from etils import epath

from semicot_jax.data.formats import files
from semicot_jax.data.formats.columns import fold, lookup
from semicot_jax.errors import UserError

# An object with one of these keys is a row or a table's columns, and not a wrapper around rows.
_ROW_KEYS = {"question", "prompt", "chains", "choices", "outputs", "messages", "custom id"}
_ROW_KEYS |= {"output", "content", "candidates", "response", "resps"}


def json_rows(path: epath.Path, question_column: str, encoding: str) -> Iterator[files.Row]:
    """Yields the rows of a JSON or JSONL file. Its content decides, as suffixes are often wrong."""
    if (document := _document(path, encoding)) is not None:
        for number, values in enumerate(_records(document, question_column), 1):
            yield files.as_row(number, f"{path}, row {number}", values)
        return
    name = str(path)  # this is too slow to repeat for every line
    for number, line in enumerate(files.read_lines(path, encoding), 1):
        if not line.isspace():
            yield files.as_row(number, f"{name}, line {number}", _parse(line.strip(), path, number))


def is_metadata(path: epath.Path, question_column: str, encoding: str) -> bool:
    """Returns whether a .json file is one object that holds no row, as a run's settings are."""
    if not isinstance(document := _document(path, encoding), dict):
        return False
    # Settings often name a prompt and an output path, so those alone do not make a row.
    settings = {key for key in ("prompt", "output") if isinstance(document.get(key), str)}
    return not any(
        isinstance(record, dict)
        and names_fields(record.keys() - (settings - {question_column}), question_column)
        for record in _records(document, question_column)
    )


def _document(path: epath.Path, encoding: str) -> Any:
    """Returns the file's one JSON value, or None if it has a value on each line."""
    lines = filter(None, map(str.strip, files.read_lines(path, encoding)))
    if not (head := list(itertools.islice(lines, 2))):
        return None
    is_lines = len(head) == 2 and head[0].endswith("}") and head[1].startswith("{")
    if head[0].startswith("[") or (files.split_format(path)[1] == ".json" and not is_lines):
        return _parse("".join(files.read_lines(path, encoding)), path, first_line=1)
    return None


def _parse(text: str, path: epath.Path, first_line: int) -> Any:
    try:
        return files.JSON.decode(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}: column "
            f'{error.colno}). Write one {{"question": ...}} object per line, or one list of them.'
        ) from error
    except RecursionError as error:
        raise UserError(f"{path}, line {first_line}: the JSON is nested too deeply.") from error


def _records(document: Any, column: str) -> list[Any]:
    """Returns a document's records, whether it lists them, wraps them or is stored by column."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    match document:
        case {"columns": list(names), "data": list(rows)} if _are_lists(rows, len(names)):
            records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
            index = document.get("index", [])
            return _with_ids(index, records) if _are_lists([index], len(rows)) else records
    if isinstance(lookup(document, column), str):
        return [document]
    parts = list(document.values())
    if _is_by_column(document, column):
        keys = list(dict.fromkeys(key for part in parts for key in part))
        return _with_ids(keys, [{name: document[name].get(k) for name in document} for k in keys])
    texts = lookup(document, column) if "." not in column else None
    if isinstance(texts, list) and len(texts) > 1 and _are_lists(parts, len(texts)):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    lists = [part for part in parts if isinstance(part, list) and part and type(part[0]) is dict]
    is_row = names_fields(document, column)
    if len(lists) == 1 and (not is_row or lookup(lists[0][0], column) is not None):
        return lists[0]  # as in {"examples": [...]}
    if not is_row and all(isinstance(p, dict) and names_fields(p, column) for p in parts):
        return _with_ids(list(document), parts)
    return [document]


def _is_by_column(document: Mapping[str, Any], column: str) -> bool:
    """Returns whether a document is like {"question": {"0": ..., "1": ...}, "answer": {...}}."""
    first, *others = parts = list(document.values()) or [None]
    if not all(isinstance(part, dict) for part in parts) or not first:
        return False
    if all(key.isdecimal() for part in parts for key in part):
        return True
    same_index = len(first) > 1 and all(part.keys() == first.keys() for part in others)
    return same_index and names_fields(document, column)


def _with_ids(index: list[Any], records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Makes a table's index the id of records that have none, unless it only counts from 0."""
    if {*map(str, index)} == {*map(str, range(len(index)))}:
        return records
    return [
        record if "id" in map(fold, record) else {"id": key} | record
        for key, record in zip(index, records, strict=True)
    ]


def names_fields(keys: Iterable[str], column: str) -> bool:
    """Returns whether any of the keys is one that a row of questions or chains has."""
    wanted = {*_ROW_KEYS, fold(column), fold(column.partition(".")[0])}
    return not wanted.isdisjoint(map(fold, keys))


def _are_lists(values: Iterable[Any], length: int) -> bool:
    return all(isinstance(value, list) and len(value) == length for value in values)
