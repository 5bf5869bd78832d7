"""Adds up the work of a job or a sweep. What trials share through the cache counts once."""

import collections
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from semicot_jax.planning.preview.lengths import Asked
from semicot_jax.planning.preview.speeds import Speeds
from semicot_jax.planning.preview.work import STEPS, Draw, Training

_WHOLE = (
    *("draws", "chains", "prompt_tokens", "most_chain_tokens", "expected_chain_tokens"),
    *("students", "training_steps"),
)


class Budget:
    """The running totals of each step of the job.

    Args:
        speeds: The speeds that turn the work into hours, if there are any.
    """

    def __init__(self, speeds: Speeds | None) -> None:
        self._speeds = speeds
        self._totals: dict[str, dict[str, float]] = {s: collections.defaultdict(int) for s in STEPS}
        self._drawn: dict[Hashable, dict[Asked, int]] = collections.defaultdict(dict)
        self._trained: set[Hashable] = set()

    def add(self, work: Draw | Training) -> None:
        """Counts what is new of some work. Add the trials in the order in which they run."""
        found = self._sampling(work) if isinstance(work, Draw) else self._training(work)
        for name, amount in found.items():
            self._totals[work.step][name] += amount

    def result(self, scale: float) -> dict[str, Any]:
        """Returns the figures of each step that has work and their total, times `scale`."""
        steps = {step: self._figures([each], scale) for step, each in self._totals.items() if each}
        return {"steps": steps, "total": self._figures([*self._totals.values()], scale)}

    def _figures(self, parts: Sequence[dict[str, float]], scale: float) -> dict[str, Any]:
        def total(name: str) -> float:
            return scale * sum(part.get(name, 0) for part in parts)

        figures: dict[str, Any] = {name: round(total(name)) for name in _WHOLE}
        figures["exact_chains"] = not total("uncertain")
        figures["exact_prompts"] = not total("uncertain_prompts")
        figures["exact_steps"] = not total("uncertain_steps")
        figures["prompts_sampled"] = bool(total("sampled")) or scale > 1
        if self._speeds:
            figures |= {f"{k}_hours": total(f"{k}_seconds") / 3600 for k in ("most", "expected")}
        if total("unestimated"):
            figures |= dict.fromkeys(name for name in figures if name.startswith("expected_"))
        return figures

    def _sampling(self, draw: Draw) -> dict[str, float]:
        ask, lengths, earlier = draw.ask, draw.ask.lengths, self._drawn[draw.key]
        is_new, wanted = not earlier, draw.num_chains
        if earlier.get(lengths.asked, 0) >= wanted:
            return {}
        missing = {wanted - had: n for had, n in _stored(lengths.asked, earlier) if had < wanted}
        earlier[lengths.asked] = wanted
        if not (questions := sum(missing.values())):
            return {}
        chains = sum(count * n for count, n in missing.items())
        known, unwritten = lengths.prefix + questions * lengths.own, ask.unwritten
        unwritten += questions * ask.unwritten_each
        prompts, expected = known + unwritten * draw.limit, draw.expected or 0
        # Stopping early saves chains, but every prompt is still read.
        is_read = ask.is_certain or ask.name in ("calibration", "pool")
        found = {
            "draws": is_new,
            "chains": chains,
            "prompt_tokens": prompts,
            "most_chain_tokens": chains * draw.limit,
            "expected_chain_tokens": chains * expected,
            "unestimated": draw.expected is None,
            "uncertain": not ask.is_certain,
            "uncertain_prompts": bool(unwritten) or not is_read,
            "sampled": lengths.is_sample or questions < len(lengths.asked.questions),
        }
        if speeds := self._speeds:
            prefix = lengths.prefix + ask.unwritten * (expected or draw.limit)
            usual = known + unwritten * expected, chains * expected
            found["most_seconds"] = speeds.sampling(prompts, chains * draw.limit, prefix, wanted)
            found["expected_seconds"] = speeds.sampling(*usual, prefix, wanted)
        return {name: amount * draw.times for name, amount in found.items()}

    def _training(self, training: Training) -> dict[str, float]:
        if training.key in self._trained:
            return {}
        self._trained.add(training.key)
        train = training.train
        found: dict[str, float] = {"students": 1, "training_steps": train.num_steps}
        found["uncertain_steps"] = not training.is_exact
        if speeds := self._speeds:
            each = speeds.training(train.num_steps * train.batch_size, bool(train.lora_rank))
            found["most_seconds"] = each * training.limit
            found["expected_seconds"] = each * (training.expected or 0)
            found["unestimated"] = training.expected is None
        return found


def _stored(asked: Asked, earlier: dict[Asked, int]) -> Iterable[tuple[int, int]]:
    """Returns pairs of a number of chains, and how many of the questions already have so many."""
    if earlier.keys() <= {asked}:
        return [(earlier.get(asked, 0), len(asked.questions))]
    had = {
        q.id: n for other, n in sorted(earlier.items(), key=lambda p: p[1]) for q in other.questions
    }
    return collections.Counter(had.get(question.id, 0) for question in asked.questions).items()
