"""Opens a user's file, which may be compressed or in a bucket, and reads its lines."""

import contextlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from etils import epath

from semicot_jax.errors import UserError

MAX_LINE_LENGTH = 256 * 2**20
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}

# Decimals stay text, so that 1.10 is not 1.1. So do integers that `int` is slow on or refuses.
JSON = json.JSONDecoder(
    parse_float=str, parse_int=lambda text: int(text) if len(text) < 100 else text, strict=False
)


class Row(NamedTuple):
    """One record of a source, under the source's own column names."""

    number: int  # the line's number, counted from 1, or the row's if the source has no lines
    origin: str  # how error messages refer to the row, such as "pool.jsonl, line 3"
    values: Mapping[str, Any]


def as_row(number: int, origin: str, values: Any) -> Row:
    """Returns `values` as a row, or raises a `UserError` if they are not a mapping."""
    if not isinstance(values, Mapping):
        raise UserError(f'{origin}: expected {{"question": ...}}, found {str(values)[:40]!r}.')
    return Row(number, origin, values)


def to_path(name: str) -> epath.Path:
    """Returns a local or bucket path. It expands `~`, as the shell does not in --flag=~/file."""
    return epath.Path(os.path.expanduser(name))


def split_format(path: epath.Path) -> tuple[str, str]:
    """Returns a path's stem and the suffix of its format: ("a/b", ".csv") for a/b.CSV.gz."""
    stem, suffix = os.path.splitext(path)
    if suffix.lower() in _CODECS:
        stem, suffix = os.path.splitext(stem)
    return stem, suffix.lower()


def read_lines(path: epath.Path, encoding: str) -> Iterator[str]:
    """Yields every line of a text file, each ending in one newline."""
    number = 0
    with opened(path) as raw, _decoded(raw, path, encoding) as file:
        try:
            while line := file.readline(MAX_LINE_LENGTH + 1):
                number += 1
                if len(line) > MAX_LINE_LENGTH:
                    raise UserError(
                        f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} "
                        "characters. Save one question per line."
                    )
                # Files that were joined have a byte-order mark at the start of each part.
                line = line.removeprefix("\ufeff")
                yield line if line.endswith("\n") else line + "\n"
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # a block of lines is decoded at once
                before = error.object[: error.start]
                number += before.count(b"\n") or before.count(b"\r")
            raise UserError(
                f"{path}, line {number + 1}: not {encoding.upper()} text. Name its encoding, as in "
                "--config.data.encoding=cp1252 or utf-16, or save the file as UTF-8 "
                '("CSV UTF-8" in a spreadsheet).'
            ) from error


@contextlib.contextmanager
def opened(path: epath.Path) -> Iterator[IO[Any]]:
    """Opens a file's bytes, and turns a failure to read them into a `UserError`."""
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such file. Check the path.") from error
    except OSError as error:
        raise UserError(
            f"{path}: cannot be read ({error.strerror or error}). Check that it is a whole "
            f"{path.suffix} file, and that you may read it."
        ) from error


def _decoded(raw: Any, path: epath.Path, encoding: str) -> IO[str]:
    if codec := _CODECS.get(path.suffix.lower()):
        import pyarrow as pa

        raw = pa.CompressedInputStream(pa.PythonFile(raw, mode="r"), codec)
    try:
        return io.TextIOWrapper(io.BufferedReader(raw), encoding=encoding)
    except LookupError as error:
        raise UserError(
            f"data.encoding is {encoding!r}, which is not a text encoding that Python knows. Use a "
            "name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from error
