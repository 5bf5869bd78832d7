"""Locks a workdir against a second run. A run that died never blocks the next one."""

import contextlib
import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator

from etils import epath

from semicot_jax.errors import UserError
from semicot_jax.workdir.files import is_remote

_BEAT_SECONDS = 5.0
_MISSED_BEATS = 6


def hold(workdir: epath.Path) -> contextlib.AbstractContextManager[None]:
    """Returns a context that locks `workdir`, and raises `UserError` if another run holds it."""
    workdir.mkdir(parents=True, exist_ok=True)
    return (lease if is_remote(workdir) else _flock)(workdir / ".lock")


@contextlib.contextmanager
def await_turn(folder: epath.Path) -> Iterator[None]:
    """Locks `folder`, after waiting until no other run holds it."""
    with contextlib.ExitStack() as stack:
        while True:
            try:
                stack.enter_context(hold(folder))
                break
            except _InUseError:
                time.sleep(1)
        yield


class _InUseError(UserError):
    """Another run holds the lock."""


def _in_use(path: epath.Path) -> UserError:
    return _InUseError(f"Another run is using {path.parent}. Wait for it, or use another workdir.")


@contextlib.contextmanager
def _flock(path: epath.Path) -> Iterator[None]:
    with open(os.fspath(path), "a") as file:  # the system frees the lock when its owner dies
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(path) from None
        except OSError as error:
            raise UserError(
                f"The file system of {path.parent} has no locks ({error.strerror}). Use another "
                "one, or mount it with flock."
            ) from None
        yield


@contextlib.contextmanager
def lease(path: epath.Path, beat: float = _BEAT_SECONDS) -> Iterator[None]:
    """Locks by means of the file `path`, for buckets, which have no file locks.

    The owner rewrites the file every `beat` seconds. Another run watches it, and takes over if it
    does not change for six beats. Watching for a change does not need the hosts' clocks to agree.
    """

    def read() -> str:
        try:
            return path.read_text()
        except FileNotFoundError:
            return ""

    seen = read()
    for _ in range(_MISSED_BEATS if seen else 0):
        time.sleep(beat)
        if read() not in (seen, ""):
            raise _in_use(path)
    mine, stop = uuid.uuid4().hex, threading.Event()
    path.write_text(mine)
    time.sleep(beat / 2)  # if two runs start together, the one that wrote last wins
    if read() != mine:
        raise _in_use(path)

    def renew() -> None:
        while not stop.wait(beat):
            with contextlib.suppress(Exception):  # one failed write must not end the renewals
                path.write_text(uuid.uuid4().hex)

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        path.unlink(missing_ok=True)
