"""Chooses between a student that an earlier release finished and one that is trained now."""

import contextlib
from collections.abc import Callable
from typing import Any

from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.generation.generator import Generator
from semicot_jax.methods.method import Method
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.student.cache_key import cache_key
from semicot_jax.student.dataset import TrainingData
from semicot_jax.student.restart import OtherExamples, abandon
from semicot_jax.student.run import train_student
from semicot_jax.workdir.pins import Pins
from semicot_jax.workdir.workdir import Workdir


class _Unfinished(Exception):
    """A student that must not be trained has steps left."""


def finished_earlier(method: Method, pins: Pins | None) -> dict[str, Any] | None:
    """Returns the pin of a student that an earlier release made of this run's inputs, if any."""
    if not (pins and (earlier := pins.earlier(method.name))):
        return None
    is_there = (pins.workdir.cache / "checkpoints" / earlier["checkpoints"]).exists()
    is_lost = not is_there or earlier["user_code"] != fingerprint(method.user_code())
    return None if hosts.total(is_lost)[0] else earlier


def find_or_train(
    base: Generator,
    method: Method,
    data: TrainingData,
    workdir: Workdir,
    pins: Pins | None,
    may_train: bool,
    before_round: Callable[[], None] = lambda: None,
) -> tuple[Generator, dict[str, Any]] | None:
    """Returns a student and its metrics, or None if it has steps left and may not be trained."""
    if may_train:
        return _keep_or_train(base, method, data, workdir, pins, before_round)
    folder = workdir.cache / "checkpoints" / _key(base, method, data, workdir)
    if finished_earlier(method, pins) or not hosts.total(not folder.exists())[0]:
        with contextlib.suppress(_Unfinished):
            return _keep_or_train(base, method, data, workdir, pins, _refuse)
    return None


def _keep_or_train(
    base: Generator,
    method: Method,
    data: TrainingData,
    workdir: Workdir,
    pins: Pins | None,
    before_round: Callable[[], None],
) -> tuple[Generator, dict[str, Any]]:
    """Returns a student and its metrics, as `train_student` does, and pins it.

    A pinned student is kept even if today's code gives it other examples. It is never trained
    further, since it would then have learned from both.
    """
    name, earlier = method.name, finished_earlier(method, pins)
    key = _key(base, method, data, workdir)
    if pins and earlier and (pinned := earlier["checkpoints"]) != key:
        with workdir.reserve(pinned), contextlib.suppress(_Unfinished):
            # Its steps followed the examples that it had then.
            then = method.with_duration(*earlier["duration"]) if "duration" in earlier else method
            student, metrics = train_student(base, then, data, workdir, pinned, _refuse)
            note = (
                f"The {name} student is kept from an earlier release, which chose other examples "
                "or pseudo-labels for it than this one does. To train it anew, delete "
                f"{workdir.cache / 'checkpoints' / pinned} and repeat the command."
            )
            return student, pins.noted(metrics | {"labeled": earlier["labeled"]}, note)
        say(f"The {name} student of an earlier release lacks its last step. It is trained anew.")
    with workdir.reserve(key):
        student, metrics = _resume_or_restart(base, method, data, workdir, key, before_round)
    if pins:
        code = fingerprint(method.user_code())
        pin = {"checkpoints": key, "labeled": metrics["labeled"], "user_code": code}
        pins.pin(name, pin | {"duration": [method.steps, method.train.learning_rate]})
    return student, metrics


def _key(base: Generator, method: Method, data: TrainingData, workdir: Workdir) -> str:
    return f"{method.name}-{cache_key(base, method, data, bool(workdir.shared_cache))}"


def _resume_or_restart(
    base: Generator,
    method: Method,
    data: TrainingData,
    workdir: Workdir,
    key: str,
    before_round: Callable[[], None],
) -> tuple[Generator, dict[str, Any]]:
    with contextlib.suppress(OtherExamples):
        return train_student(base, method, data, workdir, key, before_round)
    say(
        f"{method.name} was interrupted within a round whose examples are now different, so its "
        f"training starts again. Its checkpoints are in {abandon(workdir, method.name, key)}."
    )
    return train_student(base, method, data, workdir, key, before_round)


def _refuse() -> None:
    raise _Unfinished
