"""Shows a pool's sampling and its gate in TensorBoard, while the pool is being sampled."""

import collections
import dataclasses
import itertools
import random
import time

import numpy as np

from semicot_jax.consensus.decision import Decision, decide
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.running_metrics import RunningMetrics
from semicot_jax.records import Sampled
from semicot_jax.runtime import hosts
from semicot_jax.settings import Gate
from semicot_jax.workdir import event_file
from semicot_jax.workdir.event_file import EventFile, Point

_SPEED = "sampling/tokens_per_second"
_SPEED_POINTS = 10  # the speed is the mean over so many points, since chains finish in bursts
_MOST_UNREAD = 64  # the size of the random sample of questions that waits for the next point
_READ_AT_ONCE = 4


class PoolCurves:
    """The curves of one pool, whose step is the number of finished questions.

    It is the `Follower` of the pool's sampling. Each point of that time estimates the gate's
    metrics from as many questions as there is time to read. They are read in the sampler's thread,
    because comparing expressions has a time limit only there. The last point is exact: it comes
    from the decisions that the run uses.
    """

    def __init__(self, model: Generator, name: str, gate: Gate) -> None:
        workdir = model.backend.workdir
        self._events = EventFile(workdir, name) if workdir and hosts.is_leader() else None
        self._task, self._gate, self._cost = model.task, gate, model.backend.cost
        self._key = fingerprint([dataclasses.asdict(gate), self._task.name, self._task.depends_on])
        self._estimate, self._exact = RunningMetrics(), RunningMetrics()
        self._points: list[Point] | None = None
        self._first = self._done = self._shown = self._decided = 0
        self._unread: list[Sampled] = []
        self._arrived, self._shares, self._random = 0, 1, random.Random(0)
        self._last_update = time.monotonic()
        self._work = self._cost.useful_tokens, self._cost.seconds  # as of the latest question
        self._earlier_work = collections.deque([self._work], _SPEED_POINTS)

    def finished(self, sampled: Sampled, done: int, shares: int) -> None:
        """Notes a question that this host has sampled. See `Follower`."""
        if not self._events:
            return
        self._first, self._done, self._shares = self._first or done, done, shares
        self._work = self._cost.useful_tokens, self._cost.seconds
        self._estimate.add_chains(sampled)
        self._arrived += 1
        if self._gate.clustering == "entailment":  # only the busy sampler could judge that
            return
        if len(self._unread) < _MOST_UNREAD:
            self._unread.append(sampled)
        elif (place := self._random.randrange(self._arrived)) < _MOST_UNREAD:
            self._unread[place] = sampled

    def between_steps(self) -> None:
        """Adds a point, if one is due and a question has finished since the last."""
        if not (self._events and self._done > self._shown and self._events.is_due()):
            return
        with self._events.updating():
            self._read_some()
            self._write(self._done, self._estimate.scalars() | self._speed())
        self._earlier_work.append(self._work)
        self._shown, self._arrived, self._last_update = self._done, 0, time.monotonic()

    def add(self, decision: Decision) -> Decision:
        """Counts a final decision and returns it, so that a stream can be measured as it passes."""
        if self._events:
            self._decided += 1
            self._exact.add_chains(decision)
            self._exact.add_decision(decision)
        return decision

    def finish(self) -> None:
        """Writes the last point, from the decisions that were added."""
        if self._events and self._decided:
            with self._events.updating():
                self._write(self._decided, self._exact.scalars() | self._speed())

    def _read_some(self) -> None:
        """Decides on waiting questions in random order, until half the time for updates is used."""
        now, unread, self._unread = time.monotonic(), self._unread, []
        deadline = now + (now - self._last_update) * event_file.TIME_SHARE / 2
        self._random.shuffle(unread)
        for start in range(0, len(unread), _READ_AT_ONCE):
            some = unread[start : start + _READ_AT_ONCE]
            # At its end the stream would report the task's errors, which the final reading does.
            for decision in itertools.islice(decide(some, self._task, self._gate), len(some)):
                self._estimate.add_decision(decision)
            if time.monotonic() > deadline:
                break

    def _speed(self) -> dict[str, float]:
        """Returns the recent speed of all hosts, if the others keep this one's pace."""
        tokens, seconds = np.subtract(self._work, self._earlier_work[0])
        return {_SPEED: self._shares * tokens / seconds} if seconds else {}

    def _write(self, step: int, scalars: dict[str, float]) -> None:
        """Ends the curves with a point. It replaces any at its step or beyond."""
        assert self._events
        if self._points is None:
            self._points = self._still_true(*self._events.read())
        scalars = {"sampling/questions": step, **scalars}
        stored = {tag: float(np.float32(value)) for tag, value in scalars.items()}
        point = Point(step, time.time(), stored)
        for same in (each for each in self._points if each.step == step):
            if _SPEED in same.scalars:  # a run that samples nothing has measured no speed
                stored.setdefault(_SPEED, same.scalars[_SPEED])
            point = same if same.scalars == stored else point
        self._points = [*(each for each in self._points if each.step < step), point]
        self._events.write(self._points, self._key)

    def _still_true(self, points: list[Point], key: str) -> list[Point]:
        """Returns what an earlier run's points say about the stored chains and today's gate."""
        kept = [each for each in points if not self._first or each.step < self._first]
        if key == self._key:
            return kept
        return [
            each._replace(scalars={t: v for t, v in each.scalars.items() if _is_sampling(t)})
            for each in kept
        ]


def _is_sampling(tag: str) -> bool:
    return tag.startswith("sampling/")
