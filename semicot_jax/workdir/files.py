"""Writes files so that each appears whole or not at all, on a disk or in a bucket."""

import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from etils import epath

from semicot_jax.errors import UserError

_guards: list[Callable[[], None]] = []


def is_remote(path: epath.PathLike) -> bool:
    """Returns whether a path is in a bucket."""
    return "://" in os.fspath(path)


@contextlib.contextmanager
def guarded(check: Callable[[], None]) -> Iterator[None]:
    """Has `check_lock` call `check` during the block, in any thread."""
    _guards.append(check)
    try:
        yield
    finally:
        _guards.remove(check)


def check_lock() -> None:
    """Raises a `UserError` if this process has lost a lock. Call it before changing any file."""
    for check in _guards.copy():
        check()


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
        check_lock()
        try:
            partial.replace(path)
        except FileNotFoundError:
            raise UserError(
                f"{path.parent} was deleted during the run. Run the command again."
            ) from None
    finally:
        partial.unlink(missing_ok=True)


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, allow_nan=False) + "\n"


def write_json(path: epath.Path, value: Any) -> None:
    with atomic(path) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False) + "\n")
