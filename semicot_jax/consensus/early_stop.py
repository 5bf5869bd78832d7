"""`Stopper`, which tells the sampler when a question has enough chains.

It reads the chains' votes, and applies one of the rules in `stopping.py`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal

from semicot_jax.answers import Task, votes
from semicot_jax.consensus import stopping
from semicot_jax.records import Chain, EarlyStop, Question, Sampled
from semicot_jax.runtime import hosts
from semicot_jax.settings import Gate, Settings

# `auto` stops no question in a smaller pool, whose report can then show every threshold.
LARGE_POOL = 500


@dataclasses.dataclass(frozen=True)
class Stopper:
    """Applies a value of `sampling.early_stop` for one gate.

    The rule `auto` stops a question only once its rejection is certain, so an accepted question
    still gets all K chains.
    """

    rule: Literal["auto", "lossless", "adaptive", "esc"]
    num_chains: int
    task: Task
    gate: Gate

    @classmethod
    def of(cls, settings: Settings, task: Task, gate: Gate, questions: int) -> "Stopper | None":
        """Returns the stopper for a pool of so many questions, or None if all get K chains."""
        rule = settings.sampling.early_stop
        if rule == "off" or not gate.counts_votes or (rule == "auto" and questions < LARGE_POOL):
            return None
        # Comparing expressions has a time limit, so hosts that decode in step could disagree.
        if task.has_time_limit and hosts.sample_in_step(settings.mesh):
            return None
        return cls(rule, settings.sampling.num_chains, task, gate)

    @property
    def lossy(self) -> bool:
        """Whether stopping can change the gate's decision."""
        return self.rule in ("adaptive", "esc")

    def watch(self, question: Question) -> Callable[[Sequence[Chain]], bool]:
        """Returns a test of whether a growing list of chains is enough. It reads each one once."""
        # An audit after the vote changes no decision. A user's verifier applies in any case.
        audit: votes.Audit = "before_vote" if self.gate.audit == "before_vote" else "off"
        blind = question.without_gold()
        read: list[votes.Vote] = []

        def enough(chains: Sequence[Chain]) -> bool:
            read.extend(votes.read_vote(c, blind, self.task, audit) for c in chains[len(read) :])
            return self._is_settled(votes.cluster(read, self.task, audit).clusters)

        return enough

    def _is_settled(self, answer_ids: Sequence[int]) -> bool:
        if self.rule == "adaptive":
            return stopping.adaptive_consistency(answer_ids)
        if self.rule == "esc":
            return stopping.unanimous_window(answer_ids)
        bounds = stopping.entropy_bounds(answer_ids, self.num_chains - len(answer_ids))
        passes = bounds.passes(self.gate.threshold)
        return passes is False if self.rule == "auto" else passes is not None

    def stopped(self, sampled: Sampled) -> Sampled | None:
        """Cuts stored chains where this rule would have stopped. Returns None if it needs more."""
        question, chains, enough = sampled.question, sampled.chains, self.watch(sampled.question)
        # Under `auto` further chains change nothing that is kept, and make the metrics fuller.
        for count in range(len(chains) if self.rule == "auto" else 1, len(chains) + 1):
            if count == self.num_chains or enough(chains[:count]):
                return self.marked(Sampled(question, chains[:count]))
        return None

    def marked(self, sampled: Sampled) -> Sampled:
        """Records the early stop on a question that has fewer than K chains."""
        undrawn = self.num_chains - len(sampled.chains)
        stop = EarlyStop("lossless" if self.rule == "auto" else self.rule, undrawn)
        return dataclasses.replace(sampled, early_stop=stop if undrawn else None)
