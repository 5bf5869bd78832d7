"""Estimates the speed of some work, and the time that it has left."""

import time

import jax.monitoring

_COMPILING = (
    "/jax/core/compile/jaxpr_to_mlir_module_duration",
    "/jax/core/compile/backend_compile_duration",
)
_SHORTEST_SPAN = 10.0  # the fewest seconds over which a speed is measured
_STALL_SECONDS = 60.0  # a shorter pause is never taken for a stall

_compiled_seconds = 0.0


def _count_compilation(event: str, duration_secs: float, **_: str | int) -> None:
    global _compiled_seconds
    _compiled_seconds += duration_secs * (event in _COMPILING)


jax.monitoring.register_event_duration_secs_listener(_count_compilation)


def working_time() -> float:
    """Returns the seconds on a clock that leaves out JAX's finished compilations."""
    return time.monotonic() - _compiled_seconds


class Speed:
    """Measures how fast units of work finish, even if they do so in bursts.

    The measurement starts when the first unit finishes, which leaves out the work of earlier runs
    and the time to warm up. The mean speed since then is too high just after a burst, and right
    just as one begins. So the estimate is the lowest mean in the later half of the measurement.
    """

    def __init__(self, now: float) -> None:
        self._started = self._first = self._last = now
        self._units: int | None = None  # those that finished after the first
        self._longest_pause = 0.0
        self._means: list[tuple[float, float]] = []  # seconds since the first unit, and the mean

    def add(self, units: int, now: float) -> None:
        """Counts units that have just finished."""
        if self._units is None:
            self._first, self._last, self._units = now, now, 0
            return
        self._longest_pause = max(self._longest_pause, now - self._last)
        self._last, self._units, span = now, self._units + units, now - self._first
        if span > (self._means[-1][0] * 1.005 if self._means else 0):  # so the list stays short
            self._means.append((span, self._units / span))

    def estimate(self, units_left: int, now: float) -> tuple[float, float] | None:
        """Returns the units per second and the seconds left, or None while they are unknown."""
        span, pause = self._last - self._first, now - self._last
        # Units that were begun together finish together, so the first burst says nothing yet.
        if span < max(_SHORTEST_SPAN, (self._first - self._started) / 2):
            return None
        if pause > max(_STALL_SECONDS, 3 * self._longest_pause):
            return None
        rate = min((mean for at, mean in self._means if at >= span / 2), default=0)
        left = units_left / rate - pause if rate else 0
        return (rate, left) if left > 0 else None


def in_words(rate: float, seconds_left: float, unit: str) -> str:
    """Returns an estimate as text, such as "2.5 steps/s, about 1 h 20 min left"."""
    scales = (("s", 1), ("min", 60), ("h", 3600))
    per, seconds = next((each for each in scales if rate * each[1] >= 1), scales[-1])
    hours, minutes = divmod(round(seconds_left / 60), 60)
    left = f"{hours} h {minutes} min" if hours else f"{minutes} min"
    if seconds_left < 90:
        left = f"{max(1, round(seconds_left))} s"
    return f"{rate * seconds:.1f} {unit}/{per}, about {left} left"
