"""Samples a few accepted, rejected and confidently wrong decisions for the report."""

import collections
import random
from collections.abc import Iterator
from typing import Any

from semicot_jax.answers.prompts import question_text
from semicot_jax.answers.units import spelled
from semicot_jax.consensus.decision import Decision

_PER_KIND = 30
_CHAINS = 4
_CHARACTERS = 3000


class Samples:
    """A uniform sample of each kind of decision, taken from a stream by reservoir sampling."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._seen: collections.Counter[str] = collections.Counter()
        self._rows: dict[str, dict[int, dict[str, Any]]] = collections.defaultdict(dict)

    def offer(self, decision: Decision) -> None:
        """Considers the stream's next decision for the sample of its kind."""
        kind = "rejected"
        if decision.accepted:
            wrong = decision.is_right(decision.majority) is False
            kind = "confidently wrong" if wrong else "accepted"
        seen = self._seen[kind]
        self._seen[kind] += 1
        if (slot := seen if seen < _PER_KIND else self._random.randint(0, seen)) < _PER_KIND:
            self._rows[kind][slot] = _row(kind, decision)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yields the rows of `samples.jsonl`, with the confidently wrong decisions first."""
        for kind in ("confidently wrong", "accepted", "rejected"):
            yield from self._rows[kind].values()


def _row(kind: str, decision: Decision) -> dict[str, Any]:
    # The row shows one chain for each answer, audit verdict and veto, the majority answer first.
    answers, majority = [*map(spelled, decision.answers)], spelled(decision.majority)
    vetoes = [*map(decision.vetoes.get, range(len(answers)))]
    verdicts = list(zip(answers, decision.sound, vetoes, strict=True))
    votes = list(zip(answers, vetoes, strict=True))
    shown = sorted(dict.fromkeys(verdicts), key=lambda verdict: verdict[0] != majority)[:_CHAINS]
    return {
        "kind": kind,
        "id": decision.question.id,
        "question": _clipped(question_text(decision.question)),
        "gold": decision.question.answer,
        "answer": majority,
        "entropy": round(decision.entropy, 6),
        "reason": decision.reason.name.lower(),
        "of": len(decision.chains),
        "chains": [
            {
                "text": _clipped(decision.chains[verdicts.index((answer, sound, veto))].text),
                "answer": answer,
                "votes": votes.count((answer, veto)),
                "arithmetic_ok": sound,
                **({"vetoed": veto._asdict()} if veto else {}),
            }
            for answer, sound, veto in shown
        ],
    }


def _clipped(text: str) -> str:
    half = _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]} […] {text[-half:]}"
