"""Writes files so that each appears whole or not at all, on a disk or in a bucket."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import IO, Any

from etils import epath


def is_remote(path: epath.PathLike) -> bool:
    """Returns whether a path is in a bucket."""
    return "://" in os.fspath(path)


@contextlib.contextmanager
def atomic(path: epath.Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Opens a temporary file, which replaces `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        with partial.open(mode) as file:
            yield file
            if not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, allow_nan=False) + "\n"


def write_json(path: epath.Path, value: Any) -> None:
    with atomic(path) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False) + "\n")
