"""Writes TensorBoard's event files so that a TensorBoard that is already running follows them.

TensorBoard keeps a file open and reads on from where it stopped, so it never sees a file that
replaces another. It also reads any file with "tfevents" in its name, even a temporary one. So a
file is written in place and only grows, and curves that change their past go to a new file.
"""

import contextlib
import re
import socket
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from etils import epath
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.workdir import files
from semicot_jax.workdir.workdir import Workdir

UPDATE_SECONDS = 10.0  # the shortest time between two updates
TIME_SHARE = 0.02  # the largest share of a run's time that the updates may take
_WARM_UP_SECONDS = 5.0  # they may take this much more, since the first ones import and compile

# Earlier releases wrote the name that ends in 0. Any other file may be the user's.
_OURS = re.compile(r"events\.out\.tfevents\.(0|\d{10}\..*\.semicot)")


class Point(NamedTuple):
    """The values of some curves at one step, by tag. `time` is from `time.time`."""

    step: int
    time: float
    scalars: Mapping[str, float]


class EventFile:
    """The curves of the TensorBoard run `tensorboard/NAME`. Only host 0 reads and writes them."""

    def __init__(self, workdir: Workdir, name: str) -> None:
        self._folder = workdir.path / "tensorboard" / name
        self._path: epath.Path | None = None  # the file that this process has begun
        self._points: list[Point] = []
        self._content = bytearray()
        self._due, self._warned = time.monotonic() + UPDATE_SECONDS, False
        self._warm_up = _WARM_UP_SECONDS

    def is_due(self) -> bool:
        """Returns whether it is time for an update."""
        return hosts.is_leader() and time.monotonic() >= self._due

    @contextlib.contextmanager
    def updating(self) -> Iterator[None]:
        """Runs an update. A slow one puts off the next, and one that fails does not end the run."""
        started = time.monotonic()
        try:
            yield
        except Exception as error:  # a bucket's client and a user's task can raise anything
            if not self._warned:
                say(f"The curves in {self._folder} could not be updated ({error!r:.200}).")
            self._warned = True
        now = time.monotonic()
        excess = max(0, now - started - UPDATE_SECONDS * TIME_SHARE)
        excused = min(excess, self._warm_up)
        self._warm_up -= excused
        self._due = now + UPDATE_SECONDS + (excess - excused) / TIME_SHARE

    def read(self) -> tuple[list[Point], str]:
        """Returns the stored points and their key, as far as they are undamaged."""
        stored = self._stored()
        events = [*_events(stored[-1].read_bytes())] if stored else []
        points = [
            Point(each.step, each.wall_time, {v.tag: v.simple_value for v in each.summary.value})
            for each in events
            if each.HasField("summary")
        ]
        return points, "".join(each.session_log.msg for each in events)

    def write(self, points: Sequence[Point], key: str = "") -> None:
        """Makes `points` the whole curves. `key` says what they depend on, for a later `read`."""
        if not (points and hosts.is_leader()):
            return
        files.check_lock()
        path, self._path = self._path, None  # after a failure, the next call begins a new file
        known = len(self._points)
        if path and points[:known] == self._points and self._is_intact(path):
            self._append(path, b"".join(map(_encoded, points[known:])))
        else:
            path = self._begin(points, key)
        self._path, self._points = path, list(points)

    def _is_intact(self, path: epath.Path) -> bool:
        return path.exists() and path.stat().length == len(self._content)

    def _append(self, path: epath.Path, added: bytes) -> None:
        self._content += added
        if added and files.is_remote(path):  # a bucket cannot append, and is read by offset
            path.write_bytes(bytes(self._content))
        elif added:
            with open(path, "ab") as file:
                file.write(added)

    def _begin(self, points: Sequence[Point], key: str) -> epath.Path | None:
        """Writes a new file and returns it, unless the stored one has exactly these points."""
        # The START event makes a running TensorBoard drop what it read from the earlier file.
        start = SessionLog(status=SessionLog.START, msg=key)
        header = Event(file_version="brain.Event:2"), Event(session_log=start)
        for event in header:
            event.wall_time = points[0].time
        content = b"".join([*map(_record, header), *map(_encoded, points)])
        stored, path = self._stored(), None
        if stored and stored[-1].read_bytes() == content:
            stored.pop()
        else:
            stamp = max([int(time.time()), *(_stamp(each) + 1 for each in stored)])
            path = self._folder / f"events.out.tfevents.{stamp:010}.{socket.gethostname()}.semicot"
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            self._content = bytearray(content)
        # TensorBoard's Python loader stalls if the file that it was reading is deleted.
        for earlier in stored:
            if earlier.stat().length:
                earlier.write_bytes(b"")
            elif path:
                earlier.unlink()
        return path

    def _stored(self) -> list[epath.Path]:
        """Returns the files that runs wrote here, the latest last."""
        found = self._folder.glob("events.*") if hosts.is_leader() else ()
        return sorted((path for path in found if _OURS.fullmatch(path.name)), key=_stamp)


def _stamp(path: epath.Path) -> int:
    return int(path.name.split(".")[3])


def _encoded(point: Point) -> bytes:
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in point.scalars.items()]
    return _record(Event(wall_time=point.time, step=point.step, summary=Summary(value=values)))


def _record(event: Event) -> bytes:
    """Returns an event in the TFRecord format, as its length and its data with a checksum each."""
    data = event.SerializeToString()
    return _checked(struct.pack("<Q", len(data))) + _checked(data)


def _checked(part: bytes) -> bytes:
    return part + struct.pack("<I", masked_crc32c(part))


def _events(content: bytes) -> Iterator[Event]:
    """Yields the events of a file, up to the first record that is cut short or damaged."""
    start = 12
    while start < len(content):
        end = start + struct.unpack_from("<Q", content, start - 12)[0]
        if content[start : end + 4] != _checked(data := content[start:end]):
            return
        yield Event.FromString(data)
        start = end + 4 + 12
