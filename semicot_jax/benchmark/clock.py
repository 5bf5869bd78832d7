"""Measures the time that JAX spends compiling, so that a timing can leave it out."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax


@dataclasses.dataclass
class Compilations:
    """The start, the end and the function's name for each compilation event of JAX."""

    spans: list[tuple[float, float, str]] = dataclasses.field(default_factory=list)

    def seconds(self, function: str = "") -> float:
        """Returns the time spent compiling the programs whose name contains `function`.

        It includes tracing, lowering, and loading from the compilation cache.
        """
        total = reached = 0.0
        for start, end, name in sorted(self.spans):
            if function in name and end > reached:  # an inner function's span lies in the outer's
                total, reached = total + end - max(start, reached), end
        return total


@contextlib.contextmanager
def compilations() -> Iterator[Compilations]:
    """Records the compilations that happen inside the `with` block."""
    found = Compilations()

    def listen(event: str, start_time: float, end_time: float, **details: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            found.spans.append((start_time, end_time, str(details.get("fun_name", ""))))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        yield found
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
