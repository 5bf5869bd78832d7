"""Tells the time that JAX spends compiling from the time that it spends working."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax


@dataclasses.dataclass
class Compilations:
    spans: list[tuple[float, float, str]] = dataclasses.field(default_factory=list)

    def seconds(self, function: str = "") -> float:
        """Tracing, lowering and compiling or loading programs whose name holds `function`."""
        total = reached = 0.0
        for start, end, name in sorted(self.spans):
            if function in name and end > reached:  # an inner function's span lies in the outer's
                total, reached = total + end - max(start, reached), end
        return total


@contextlib.contextmanager
def compilations() -> Iterator[Compilations]:
    found = Compilations()

    def listen(event: str, start_time: float, end_time: float, **details: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            found.spans.append((start_time, end_time, str(details.get("fun_name", ""))))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        yield found
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
