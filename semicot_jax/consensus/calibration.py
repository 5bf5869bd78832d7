"""Chooses the gate's threshold on questions with gold answers, and says what it guarantees.

`certificate.py` has the statistical test.
"""

import dataclasses
import random
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from semicot_jax.answers import Task
from semicot_jax.consensus import certificate
from semicot_jax.consensus.decision import Decision, Judge, decide
from semicot_jax.consensus.gate import ROUNDING
from semicot_jax.data.splits import normalized
from semicot_jax.records import Sampled
from semicot_jax.settings import Gate

_ENOUGH_CHAINS = 0.85  # calibration needs this share of the pool's chains per question
_NO_FILE = "data.calibration names no chains file with gold answers from the same sampler."


class Calibration(NamedTuple):
    """The gate with the threshold that applies, and how that threshold came about.

    `metrics` has the entries `certified` and `calibration` of the gate's metrics.
    """

    gate: Gate
    metrics: dict[str, Any]


def for_task(gate: Gate, task: Task) -> Gate:
    """Returns the gate without its fallback if the task has classes.

    Among a few classes, chains often agree by chance. With two, the fallback would accept any lead.
    """
    return dataclasses.replace(gate, fallback_entropy=0.0) if task.classes else gate


def uncertified(gate: Gate, why: str = _NO_FILE) -> Calibration:
    """Leaves the gate as it is. `why` says what prevents calibration, in case it has a target."""
    if gate.max_entropy is not None:
        reason = "Not certified: gate.max_entropy fixes the threshold. Set it to None to certify."
    elif gate.target_precision is None:
        reason = f"Not certified: gate.target_precision is None, so {_in_force(gate)} applies."
    else:
        reason = _cannot(gate, gate.target_precision, why)
    metrics = {"target_precision": gate.target, "questions": 0, "reason": reason}
    return Calibration(gate, {"certified": False, "calibration": metrics})


def calibrate(gate: Gate, decisions: Iterable[Decision]) -> Calibration:
    """Sets the loosest threshold whose precision on `decisions` can be certified, if any can.

    Otherwise the fallback applies, unless the decisions that it accepts miss the target.
    """
    if (target := gate.target) is None:
        return uncertified(gate)
    scored = [(d.entropy if d.clear else np.inf, d.is_right(d.majority)) for d in decisions]
    entropy, correct = np.array(scored, float).reshape(-1, 2).T
    counts = certificate.count(entropy, correct.astype(bool))
    metrics: dict[str, Any] = {"target_precision": target, "questions": len(scored)}
    if (index := certificate.certify(counts, target)) is None:
        metrics["labels_short"] = certificate.labels_short(counts, target)
        within = correct[entropy <= gate.fallback_entropy + ROUNDING]
        if within.sum() < target * len(within):
            gate = dataclasses.replace(gate, fallback_entropy=0.0)
        metrics["reason"] = _cannot(
            gate, target, _shortfall(counts, target, metrics["labels_short"])
        )
    else:
        gate = dataclasses.replace(gate, max_entropy=float(certificate.GRID[index]))
        accepted, wrong = int(counts.accepted[index]), int(counts.wrong[index])
        reason = (
            f"Certified: with 95% confidence, at least {100 * target:g}% of accepted answers are "
            f"right. Of {len(scored)} calibration questions this threshold accepts {accepted}, "
            f"{wrong} of them wrongly."
        )
        metrics |= {"accepted": accepted, "wrong": wrong, "reason": reason}
    return Calibration(gate, {"certified": index is not None, "calibration": metrics})


def calibrate_imported(
    gate: Gate,
    task: Task,
    calibration_chains: Mapping[str, Sampled],
    pool: Iterable[Sampled],
    judge: Judge | None = None,
) -> Calibration:
    """Calibrates the gate for a pool of imported chains, on chains from the same sampler.

    An entropy means something else at another K, so the calibration lines are first cut to the
    same distribution of K as the pool has.
    """
    gate = for_task(gate, task)
    if not calibration_chains:
        return uncertified(gate)
    pool_sizes, in_pool = [], 0
    for sampled in pool:
        pool_sizes.append(sampled.planned)
        in_pool += normalized(sampled.question) in calibration_chains
    random.Random(0).shuffle(lines := list(calibration_chains.values()))
    lines.sort(key=lambda sampled: sampled.planned)
    quantiles = (np.arange(len(lines)) + 0.5) / len(lines)
    sizes = np.quantile(pool_sizes or [1], quantiles, method="nearest")
    lines = [sampled.first(int(size)) for sampled, size in zip(lines, sizes, strict=True)]
    if (found := sum(sampled.planned for sampled in lines)) < _ENOUGH_CHAINS * sizes.sum():
        why = (
            f"data.calibration has {found / len(lines):.3g} chains per question, and the pool "
            f"{sizes.mean():.3g}."
        )
        calibration = uncertified(gate, why)
    else:
        calibration = calibrate(gate, decide(lines, task, gate, judge))
    calibration.metrics["calibration"]["in_pool"] = in_pool
    return calibration


def _cannot(gate: Gate, target: float, why: str) -> str:
    applies = _in_force(gate).capitalize()
    return f"Cannot certify {100 * target:g}% precision: {why} {applies} applies."


def _in_force(gate: Gate) -> str:
    fallback = gate.fallback_entropy
    return f"the fallback threshold of {fallback:g}" if fallback else "the strict threshold"


def _shortfall(counts: certificate.Counts, target: float, short: int) -> str:
    """Explains why no threshold was certified, and what would help."""
    more = f"It takes at least {short} more labeled questions, all accepted and right."
    if not counts.accepted[-1]:
        return f"no threshold accepts any calibration question. {more}"
    fullest = int(np.searchsorted(counts.accepted, counts.accepted[-1]))
    index = min(certificate.first_tested(counts, target), fullest)
    right = counts.accepted - counts.wrong
    seen = (
        f"up to entropy {certificate.GRID[index]:g}, {right[index]} of {counts.accepted[index]} "
        "accepted calibration answers are right"
    )
    if right[index] >= target * counts.accepted[index]:
        return f"{seen}, which is too few questions to be sure. {more}"
    within_reach = (right > target * counts.accepted).any()
    remedy = more if within_reach else "Lower gate.target_precision, or use a stronger teacher."
    return f"{seen}, so the observed precision is below the target. {remedy}"
