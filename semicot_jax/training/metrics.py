"""Encodes the training history as JSON lines and as TensorBoard events."""

import io
import json
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c


class MetricFiles:
    """The whole contents of the two metrics files, as the buffers `lines` and `events`.

    The files are always rewritten, because a bucket cannot append and a resumed run repeats steps.
    """

    def __init__(self) -> None:
        self.lines, self.events, self._rows = io.BytesIO(), io.BytesIO(), 0
        self._record(Event(file_version="brain.Event:2"))

    def extend(self, history: Sequence[Mapping[str, Any]]) -> None:
        """Adds the rows of `history` that are new since the last call."""
        for row in history[self._rows :]:
            self.lines.write(json.dumps(row).encode() + b"\n")
            scalars = [
                Summary.Value(tag=name, simple_value=value)
                for name, value in row.items()
                if name not in ("step", "time")
            ]
            self._record(Event(wall_time=row["time"], step=row["step"], summary={"value": scalars}))
        self._rows = len(history)

    def _record(self, event: Event) -> None:
        """Appends an event in the TFRecord format, as its length and data with a checksum each."""
        data = event.SerializeToString()
        for part in (struct.pack("<Q", len(data)), data):
            self.events.write(part + struct.pack("<I", masked_crc32c(part)))
