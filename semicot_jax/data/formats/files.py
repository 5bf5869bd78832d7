"""Reads the lines of a text file, and the rows of a JSON, JSONL or Parquet file."""

import contextlib
import io
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from etils import epath

from semicot_jax.errors import UserError

MAX_LINE_BYTES = 256 * 2**20
# A JSON document with one of these keys is itself a row, and not a wrapper around a list of rows.
_ROW_KEYS = {"question", "choices", "outputs", "messages", "custom_id"}

# Decimals stay text, so that 1.10 is not 1.1. So do integers that `int` is slow on or refuses.
JSON = json.JSONDecoder(
    parse_float=str, parse_int=lambda text: int(text) if len(text) < 100 else text, strict=False
)


class Row(NamedTuple):
    """One record of a source, under the source's own column names."""

    number: int  # the line's number, counted from 1, or the row's if the source has no lines
    origin: str  # how error messages refer to the row, such as "pool.jsonl, line 3"
    values: Mapping[str, Any]


def to_path(name: str) -> epath.Path:
    """Returns a local or bucket path. It expands `~`, as the shell does not in --flag=~/file."""
    return epath.Path(os.path.expanduser(name))


def read_lines(path: epath.Path, encoding: str) -> Iterator[str]:
    """Yields every line of a UTF-8 file, each ending in one newline."""
    number = 0
    # The files of a bucket have no `readline` with a limit.
    with _opened(path) as raw, io.BufferedReader(raw) as file:  # type: ignore[type-var]
        while block := file.readline(MAX_LINE_BYTES + 1):
            if len(block) > MAX_LINE_BYTES:
                raise UserError(
                    f"{path}, line {number + 1}: longer than the limit of {MAX_LINE_BYTES:,} "
                    "bytes. Save one question per line."
                )
            for line in block.splitlines():
                number += 1
                try:
                    yield line.decode(encoding).removeprefix("\ufeff") + "\n"
                except UnicodeDecodeError as error:
                    raise UserError(
                        f"{path}, line {number}: not UTF-8 text. Save the file as UTF-8 "
                        '("CSV UTF-8" in a spreadsheet).'
                    ) from error


def json_rows(path: epath.Path, encoding: str) -> Iterator[Row]:
    """Yields the rows of a JSON or JSONL file. Its content decides, as suffixes are often wrong."""
    head = list(itertools.islice(filter(None, map(str.strip, read_lines(path, encoding))), 2))
    if not head:
        return
    is_document = head[0].startswith("[") or (
        path.suffix.lower() == ".json" and not (head[0].endswith("}") and head[-1][0] == "{")
    )
    if is_document or (path.suffix.lower() == ".json" and len(head) == 1):
        document = _parse("".join(read_lines(path, encoding)), path, first_line=1)
        for number, values in enumerate(_records(document), 1):
            yield as_row(number, f"{path}, row {number}", values)
        return
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.isspace():
            yield as_row(number, f"{path}, line {number}", _parse(line.strip(), path, number))


def parquet_rows(path: epath.Path) -> Iterator[Row]:
    """Yields the rows of a Parquet file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = itertools.count(1)
    with _opened(path) as file:
        try:
            for batch in pq.ParquetFile(file).iter_batches(batch_size=256):
                # Python would widen a float32 0.1 to 0.10000000149, so those go through text.
                for i, field in enumerate(batch.schema):
                    if field.type == pa.float32():
                        exact = batch[i].cast(pa.string()).cast(pa.float64())
                        batch = batch.set_column(i, field.name, exact)
                for values in batch.to_pylist():
                    number = next(numbers)
                    yield Row(number, f"{path}, row {number}", values)
        except pa.ArrowException as error:
            raise UserError(f"{path}: not a readable Parquet file ({error})") from error


@contextlib.contextmanager
def _opened(path: epath.Path) -> Iterator[IO[Any]]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such file. Check the path.") from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror or error}).") from error


def _parse(text: str, path: epath.Path, first_line: int) -> Any:
    try:
        return JSON.decode(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}: column "
            f'{error.colno}). Write one {{"question": ...}} object per line, or one list of them.'
        ) from error
    except RecursionError as error:
        raise UserError(f"{path}, line {first_line}: the JSON is nested too deeply.") from error


def _records(document: Any) -> list[Any]:
    """Returns a document's records, even if they are wrapped as in {"examples": [...]}."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and _ROW_KEYS.isdisjoint(map(str.lower, document)):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        if len(lists) == 1:
            return lists[0]
    return [document]


def as_row(number: int, origin: str, values: Any) -> Row:
    """Returns `values` as a row, or raises a `UserError` if they are not a mapping."""
    if not isinstance(values, Mapping):
        raise UserError(f'{origin}: expected {{"question": ...}}, found {str(values)[:40]!r}.')
    return Row(number, origin, values)
