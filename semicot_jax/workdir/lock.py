"""Locks a workdir against a second run. A run that died never blocks the next one."""

import contextlib
import fcntl
import itertools
import os
import threading
import time
import uuid
from collections.abc import Iterator

from etils import epath

from semicot_jax.errors import UserError
from semicot_jax.runtime import hosts
from semicot_jax.runtime.shared_file import SharedFile
from semicot_jax.workdir import files

_BEAT_SECONDS = 5.0
_MISSED_BEATS = 6


def hold(workdir: epath.Path) -> contextlib.AbstractContextManager[None]:
    """Returns a context that locks `workdir`, and raises `UserError` if another run holds it."""
    workdir.mkdir(parents=True, exist_ok=True)
    return (lease if files.is_remote(workdir) else _flock)(workdir / ".lock")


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

    An owner that was only stalled must not disturb its successor. It therefore changes the file
    only while that still names it, and its next write to any other file raises a `UserError`.
    """
    url, mine, stop = os.fspath(path), uuid.uuid4().hex, threading.Event()
    found = first = SharedFile.read(url)
    for _ in range(_MISSED_BEATS):
        if found.text:
            time.sleep(beat)
            found = SharedFile.read(url)
        if found.text not in (first.text, ""):
            raise _in_use(path)
    if not found.replace(f"{mine} 0"):
        raise _in_use(path)

    def renew() -> None:
        for count in itertools.count(1):
            if stop.wait(beat):
                return
            with contextlib.suppress(Exception):  # one failed request must not end the renewals
                if _owner(now := SharedFile.read(url)) == mine:
                    now.replace(f"{mine} {count}")

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        with _writing_under(path, mine):
            yield
    finally:
        stop.set()
        thread.join()
        if _owner(last := SharedFile.read(url)) == mine:
            last.delete()


def follow(workdir: epath.Path) -> contextlib.AbstractContextManager[None]:
    """Returns a context in which another host writes only while host 0 keeps its lock."""
    if hosts.is_leader() or not files.is_remote(workdir):
        return contextlib.nullcontext()
    return _writing_under(path := workdir / ".lock", _owner(SharedFile.read(os.fspath(path))))


def _owner(file: SharedFile) -> str:
    return file.text.partition(" ")[0]


def _writing_under(path: epath.Path, owner: str) -> contextlib.AbstractContextManager[None]:
    def check() -> None:
        if _owner(SharedFile.read(os.fspath(path))) != owner:
            raise UserError(
                f"This run has lost its lock on {path.parent}, and writes no more. Either it "
                "stalled and another run took over, or the lock's file was deleted. Once no other "
                "run is using the folder, the same command resumes."
            )

    return files.guarded(check)
