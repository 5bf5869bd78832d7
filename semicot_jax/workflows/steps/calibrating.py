"""Chooses the gate's threshold from calibration questions, and says what it promises."""

import dataclasses
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semicot_jax import answers
from semicot_jax.consensus import calibration
from semicot_jax.data.chains_file import read_chains
from semicot_jax.data.splits import normalized
from semicot_jax.errors import UserError
from semicot_jax.records import Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Gate, Settings
from semicot_jax.workflows.steps.gating import Decision, Judge, decide
from semicot_jax.workflows.steps.questions import Digest, check_choices, columns

_ALIKE = 0.85  # of the chains that the pool would have
_NO_FILE = "data.calibration names no chains file with gold answers from the same sampler."


class Calibrated(NamedTuple):
    gate: Gate  # with the threshold that applies
    figures: dict[str, Any]  # `certified` and `calibration` of `results.json`'s `gate`


def target(gate: Gate) -> float | None:
    """The precision to certify, if any."""
    return gate.target_precision if gate.max_entropy is None else None


def uncertified(gate: Gate, why: str = _NO_FILE) -> Calibrated:
    """`why` says what keeps a gate with a target from being calibrated at all."""
    if gate.max_entropy is not None:
        reason = "Not certified: gate.max_entropy fixes the threshold. Set it to None to certify."
    elif gate.target_precision is None:
        reason = "Not certified: gate.target_precision is None, so the strict threshold applies."
    else:
        reason = _cannot(gate.target_precision, why)
    figures = {"target_precision": target(gate), "questions": 0, "reason": reason}
    return Calibrated(gate, {"certified": False, "calibration": figures})


def calibrate(gate: Gate, decisions: Iterable[Decision]) -> Calibrated:
    if (wanted := target(gate)) is None:
        return uncertified(gate)
    judged = [(d.entropy if d.clear else np.inf, d.is_right(d.majority)) for d in decisions]
    entropy, correct = np.array(judged, float).reshape(-1, 2).T
    counts = calibration.count(entropy, correct.astype(bool))
    figures: dict[str, Any] = {"target_precision": wanted, "questions": len(judged)}
    if (place := calibration.certify(counts, wanted)) is None:
        figures["labels_short"] = calibration.labels_short(counts, wanted)
        figures["reason"] = _cannot(wanted, _shortfall(counts, wanted, figures["labels_short"]))
    else:
        gate = dataclasses.replace(gate, max_entropy=float(calibration.GRID[place]))
        accepted, wrong = int(counts.accepted[place]), int(counts.wrong[place])
        reason = (
            f"Certified: with 95% confidence, at least {100 * wanted:g}% of accepted answers are "
            f"right. Of {len(judged)} calibration questions this threshold accepts {accepted}, "
            f"{wrong} of them wrongly."
        )
        figures |= {"accepted": accepted, "wrong": wrong, "reason": reason}
    return Calibrated(gate, {"certified": place is not None, "calibration": figures})


def _cannot(wanted: float, why: str) -> str:
    return f"Cannot certify {100 * wanted:g}% precision: {why} The strict threshold applies."


def _shortfall(counts: calibration.Counts, wanted: float, short: int) -> str:
    more = f"It takes at least {short} more labeled questions, all accepted and right."
    if not counts.accepted[-1]:
        return f"no threshold accepts any calibration question. {more}"
    fullest = int(np.searchsorted(counts.accepted, counts.accepted[-1]))
    place = min(calibration.first_tested(counts, wanted), fullest)
    right = counts.accepted - counts.wrong
    seen = (
        f"up to entropy {calibration.GRID[place]:g}, {right[place]} of {counts.accepted[place]} "
        "accepted calibration answers are right"
    )
    if right[place] >= wanted * counts.accepted[place]:
        return f"{seen}, which is too few questions to be sure. {more}"
    hope = (right > wanted * counts.accepted).any()
    remedy = more if hope else "Lower gate.target_precision, or use a stronger teacher."
    return f"{seen}, so the observed precision is below the target. {remedy}"


def read_file(settings: Settings) -> dict[str, Sampled]:
    data = settings.data
    lines = read_chains(data.calibration, columns(data), data.questions) if data.calibration else ()
    return checked(lines, settings)


def checked(found: Iterable[Sampled], settings: Settings) -> dict[str, Sampled]:
    """Calibration lines by their normalized question, which counts once."""
    lines: dict[str, Sampled] = {}
    count, data = 0, settings.data
    for sampled in found if target(settings.gate) else ():
        question, stop, count = sampled.question, sampled.early_stop, count + 1
        check_choices(question, data.answer_type)
        if answers.read_gold(question, data.answer_type) is None:
            raise UserError(f"{question.origin}: a calibration question needs an answer.")
        if stop and stop.rule == "lossless":
            raise UserError(
                f"{question.origin}: calibration needs all chains, but these were stopped early. "
                "Run their job again with sampling.early_stop=off."
            )
        lines.setdefault(normalized(question), sampled)
    if count > len(lines):
        say(f"Left out {count - len(lines)} repeated calibration questions.")
    return lines


def fingerprints(filed: Mapping[str, Sampled]) -> dict[str, str]:
    return {"calibration": Digest.of(filed.values())} if filed else {}


def for_pool(
    settings: Settings,
    filed: Mapping[str, Sampled],
    pool: Iterable[Sampled],
    judge: Judge | None = None,
) -> Calibrated:
    """Calibrates on chains from the pool's own sampler."""
    if not filed:
        return uncertified(settings.gate)
    sizes, shared = [], 0
    for sampled in pool:
        sizes.append(_planned(sampled))
        shared += normalized(sampled.question) in filed
    calibrated = _at_sizes(settings, list(filed.values()), sizes or [1], judge)
    calibrated.figures["calibration"]["in_pool"] = shared
    return calibrated


def _at_sizes(
    settings: Settings, lines: list[Sampled], pool: Sequence[int], judge: Judge | None
) -> Calibrated:
    """Entropy means something else at another K, so the lines are cut to the pool's spread of K."""
    gate = settings.gate
    random.Random(0).shuffle(lines)
    lines.sort(key=_planned)
    sizes = np.quantile(pool, (np.arange(len(lines)) + 0.5) / len(lines), method="nearest")
    alike = [sampled.first(int(size)) for sampled, size in zip(lines, sizes, strict=True)]
    if (found := sum(map(_planned, alike))) < _ALIKE * sizes.sum():
        why = (
            f"data.calibration has {found / len(lines):.3g} chains per question, and the pool "
            f"{sizes.mean():.3g}."
        )
        return uncertified(gate, why)
    return calibrate(gate, decide(alike, settings.data.answer_type, gate, judge))


def _planned(sampled: Sampled) -> int:
    return len(sampled.chains) + (sampled.early_stop.undrawn if sampled.early_stop else 0)
