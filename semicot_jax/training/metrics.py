"""Writes a student's training history, as JSON lines and as TensorBoard's curves."""

import io
import json
import re

from semicot_jax.runtime import hosts
from semicot_jax.training.checkpoints import Progress
from semicot_jax.workdir import files
from semicot_jax.workdir.event_file import EventFile, Point
from semicot_jax.workdir.workdir import Workdir


class MetricFiles:
    """The files `metrics/NAME.jsonl` and `tensorboard/NAME/` of the student `name`.

    Both always get the whole history, because a resumed run repeats the steps after its checkpoint.
    """

    def __init__(self, workdir: Workdir, name: str) -> None:
        self._workdir, self._name, self._events = workdir, name, EventFile(workdir, name)
        self._lines = io.BytesIO()
        self._points: list[Point] = []

    def write(self, progress: Progress) -> None:
        """Writes both files. Call it when a checkpoint holds the same history."""
        self._write_curves(progress)
        self._workdir.write(f"metrics/{self._name}.jsonl", self._lines.getvalue())

    def follow(self, progress: Progress) -> None:
        """Updates the curves between checkpoints, if that is due."""
        if self._events.is_due():
            self._write_curves(progress)

    def remove_rounds_after(self, last: int) -> None:
        """Removes the curves of later rounds, which an earlier student of this name has left."""
        folder = self._workdir.path / "tensorboard" / self._name
        with self._events.updating():
            for path in folder.glob("round*") if hosts.is_leader() else ():
                found = re.fullmatch(r"round(\d+)(-student\d)?", path.name)
                if found and int(found[1]) > last:
                    files.check_lock()
                    path.rmtree()

    def _write_curves(self, progress: Progress) -> None:
        for row in progress.history[len(self._points) :]:
            self._lines.write(json.dumps(row).encode() + b"\n")
            scalars = {name: row[name] for name in sorted(row) if name not in ("step", "time")}
            self._points.append(Point(row["step"], row["time"], scalars))
        with self._events.updating():
            self._events.write(self._points)
