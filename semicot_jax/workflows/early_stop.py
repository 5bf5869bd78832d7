"""Ties a stopping rule to chains: reads their votes, and says when there are enough."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Literal

from semicot_jax.answers import votes
from semicot_jax.consensus import stopping
from semicot_jax.records import AnswerType, Chain, EarlyStop, Question, Sampled
from semicot_jax.settings import Gate, Settings
from semicot_jax.workflows import gating

LARGE_POOL = 500  # below it, seeing what every threshold would keep is worth more than the saving

Rule = Literal["lossless", "adaptive", "esc"]


_read_vote = functools.lru_cache(maxsize=1024)(votes.read_vote)  # asked again with each later chain


@dataclasses.dataclass(frozen=True)
class Stopper:
    rule: Rule
    num_chains: int
    kind: AnswerType
    gate: Gate

    @classmethod
    def of(cls, settings: Settings, questions: int) -> "Stopper | None":
        rule, sampling = settings.sampling.early_stop, settings.sampling
        if rule == "off" or (rule == "auto" and questions < LARGE_POOL):
            return None
        chosen = "lossless" if rule == "auto" else rule
        return cls(chosen, sampling.num_chains, settings.data.answer_type, settings.gate)

    def enough(self, question: Question, chains: Sequence[Chain]) -> bool:
        # An audit after the vote changes no decision.
        audit: votes.Audit = "before_vote" if self.gate.audit == "before_vote" else "off"
        read = [_read_vote(chain, question.without_gold(), self.kind, audit) for chain in chains]
        ids = votes.cluster(read, self.kind, audit).clusters
        if self.rule == "adaptive":
            return stopping.adaptive_consistency(ids)
        if self.rule == "esc":
            return stopping.unanimous_window(ids)
        outlook = stopping.outlook(ids, self.num_chains - len(ids))
        return outlook.passes(gating.max_entropy(self.gate)) is not None

    def stopped(self, sampled: Sampled) -> Sampled | None:
        """Stored chains as this rule leaves them, or None if it wants more."""
        question, chains = sampled.question, sampled.chains
        # What is settled stays settled, so the lossless rule may use every chain there is.
        for count in range(len(chains) if self.rule == "lossless" else 1, len(chains) + 1):
            if count == self.num_chains:
                return Sampled(question, chains)
            if self.enough(question, chains[:count]):
                return self.marked(Sampled(question, chains[:count]))
        return None

    def marked(self, sampled: Sampled) -> Sampled:
        undrawn = self.num_chains - len(sampled.chains)
        stop = EarlyStop(self.rule, undrawn) if undrawn else None
        return dataclasses.replace(sampled, early_stop=stop)
