"""Runs checks one after another, and records a failure without stopping the later checks."""

import dataclasses
import gc
import math
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax.experimental import multihost_utils

from semicot_jax.errors import Preempted, UserError
from semicot_jax.runtime.progress import say

Metrics = dict[str, Any]

_REASON_BYTES = 600
_UNFINISHED = "It is still running, or it hung, or the process was killed during it."


class Skipped(Exception):
    """Raised by a check that does not apply here. The message says why."""


@dataclasses.dataclass(frozen=True)
class Check:
    """The outcome of one check, with the fields that `results.json` records.

    Attributes:
        name: The check's name in the report.
        status: How the check ended.
        detail: What it found, or why it found nothing.
        figures: Its metrics, under their key in `results.json`.
        seconds: The time that it took.
    """

    name: str
    status: Literal["passed", "failed", "skipped", "unfinished"]
    detail: str
    figures: Metrics = dataclasses.field(default_factory=dict)
    seconds: float = 0.0


@dataclasses.dataclass(frozen=True)
class Finding:
    """What a check returns. A check that fails may raise instead, if it has no metrics to keep."""

    detail: str
    metrics: Metrics = dataclasses.field(default_factory=dict)
    passed: bool = True


@dataclasses.dataclass
class Checklist:
    """Runs checks and collects their outcomes.

    Attributes:
        publish: Is called with the outcomes before and after each check, so that a run that hangs
            or is killed leaves a record.
        checks: The outcomes so far.
    """

    publish: Callable[[Sequence[Check]], None]
    checks: list[Check] = dataclasses.field(default_factory=list)

    def run(self, name: str, function: Callable[..., Finding], *arguments: Any) -> Metrics:
        """Runs a check and returns its metrics, or none if it raised. All hosts must call it."""
        say(f"Checking: {name}")
        self.publish([*self.checks, Check(name, "unfinished", _UNFINISHED)])
        started = time.monotonic()
        check = _on_all_hosts(_attempt(name, function, arguments))
        gc.collect()  # a traceback may be all that still holds a failed check's arrays
        self.checks.append(dataclasses.replace(check, seconds=time.monotonic() - started))
        self.publish(self.checks)
        say(f"{name} {check.status}: {check.detail}")
        return check.figures

    @property
    def failed(self) -> list[str]:
        """The names of the checks that failed."""
        return [check.name for check in self.checks if check.status == "failed"]


def _attempt(name: str, function: Callable[..., Finding], arguments: Sequence[Any]) -> Check:
    try:
        finding = function(*arguments)
    except Skipped as reason:
        return Check(name, "skipped", str(reason))
    except Preempted:
        raise
    except Exception as error:
        return Check(name, "failed", _reason(error))
    status: Any = "passed" if finding.passed else "failed"
    return Check(name, status, finding.detail, _finite(finding.metrics))


def _reason(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    words = " ".join(traceback.format_exception_only(error)[0].split())[: _REASON_BYTES // 2]
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return (
            "It ran out of memory. Lower sampling.batch_size or train.microbatch_tokens, or raise "
            f"mesh.model. {words}"
        )
    traceback.print_exception(error)
    return words


def _finite(value: Any) -> Any:
    """Replaces NaN and infinity, which JSON cannot hold, with None."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _on_all_hosts(check: Check) -> Check:
    """Marks a check as failed if it failed on any host, with the first such host's reason."""
    if jax.process_count() == 1:
        return check
    reason = check.detail.encode()[:_REASON_BYTES] if check.status == "failed" else b""
    padded = np.frombuffer(reason.ljust(_REASON_BYTES), np.uint8)
    reasons = [row.tobytes().strip() for row in multihost_utils.process_allgather(padded)]
    if check.status == "failed" or not any(reasons):
        return check
    host = next(number for number, reason in enumerate(reasons) if reason)
    detail = f"On host {host}: {reasons[host].decode(errors='ignore')}"
    return dataclasses.replace(check, status="failed", detail=detail)
