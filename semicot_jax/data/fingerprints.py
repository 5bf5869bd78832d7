"""Short, stable hashes of settings and data, by which a workdir recognizes what it has stored."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from semicot_jax.records import Question, Sampled


def fingerprint(value: Any) -> str:
    """Returns 16 hex digits that identify any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def content(question: Question) -> tuple[str | int, str, tuple[str, ...]]:
    """Returns the parts of a question that its sampled chains depend on."""
    return question.id, question.text, question.choices


class ChainsDigest:
    """Computes the fingerprint of a chains file from its lines. `str` gives the result."""

    def __init__(self, lines: Iterable[Sampled] = ()) -> None:
        self._hash = hashlib.sha256()
        for sampled in lines:
            self.add(sampled)

    def add(self, sampled: Sampled) -> Sampled:
        """Adds one line and returns it, so that a stream can be hashed as it passes."""
        chains = [(c.text, c.finish_reason, sum(c.logprobs)) for c in sampled.chains]
        self._hash.update(
            ascii((content(sampled.question), sampled.question.answer, chains)).encode()
        )
        return sampled

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]
