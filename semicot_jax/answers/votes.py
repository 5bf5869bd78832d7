"""Reads, verifies and clusters the answers of a question's chains.

Worker processes run this module, so it must not import JAX.
"""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

from semicot_jax.answers.task import Task
from semicot_jax.records import Chain, Question, Sampled

Audit = Literal["after_vote", "before_vote", "off"]  # the values of `gate.audit`


class Vote(NamedTuple):
    """One chain's answer, and whether its steps are right (None if nothing was checked)."""

    answer: str | None
    sound: bool | None
    other_type: str | None = None  # the type of an answer that has no vote because of its type


class Votes(NamedTuple):
    """The answer, the audit's verdict and the cluster id of each of a question's chains.

    `other_types` has the type of each answer that got no vote because it is not of the task's type.
    """

    answers: list[str | None]
    sound: list[bool | None]
    clusters: list[int]
    other_types: tuple[str, ...] = ()


def read_vote(chain: Chain, question: Question, task: Task, audit: Audit) -> Vote:
    """Reads and verifies one chain. If that raises an error, the chain has no answer."""
    try:
        own = "" if audit == "off" else task.own_part(chain.text, question).strip()
        answer, sound = (
            task.read_answer(chain, question),
            task.verify(own, question) if own else None,
        )
        other = task.other_type(chain, question) if answer is None and task.other_type else None
        return Vote(answer, sound, other)
    except Exception as error:  # a model can write anything, and one chain must not end a long run
        logging.warning("A chain of question %s casts no vote: %.200r", question.id, error)
        return Vote(None, None)


def cluster(votes: Sequence[Vote], task: Task, audit: Audit) -> Votes:
    """Clusters equal answers. Under `before_vote`, a chain with a wrong step joins no cluster."""
    abstain = audit == "before_vote"
    counted = [None if abstain and sound is False else answer for answer, sound, _ in votes]
    return Votes(
        answers=[vote.answer for vote in votes],
        sound=[vote.sound for vote in votes],
        clusters=task.cluster(counted),
        other_types=tuple(vote.other_type for vote in votes if vote.other_type),
    )


def read_votes(pool: Sequence[Sampled], task: Task, audit: Audit) -> list[Votes]:
    """Returns the votes of each question. The task's functions never see a gold answer here."""

    def of_question(question: Question, chains: Sequence[Chain]) -> Votes:
        return cluster([read_vote(chain, question, task, audit) for chain in chains], task, audit)

    return [of_question(sampled.question.without_gold(), sampled.chains) for sampled in pool]
