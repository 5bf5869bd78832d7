"""Reads, verifies and clusters the answers of a question's chains.

Worker processes run this module, so it must not import JAX.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from semicot_jax.answers import guard
from semicot_jax.answers.task import Task
from semicot_jax.answers.thoughts import with_cut_thoughts_marked
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question, Sampled

Audit = Literal["after_vote", "before_vote", "off"]  # the values of `gate.audit`

_LONGEST_REASON = 300  # characters


class Veto(NamedTuple):
    """The answer that a user's verifier refused, and the reason that it gave."""

    answer: str
    reason: str


class Vote(NamedTuple):
    """What one chain says. A chain with a veto or a failure has no answer.

    Attributes:
        answer: Its answer, if it has one.
        sound: Whether its steps are right, or None if the audit checked nothing.
        other_type: The type of an answer that has no vote because of its type.
        veto: Why the user's verifier refused it, if it did.
        failure: The error that a function of the user's raised on it, if one did.
    """

    answer: str | None
    sound: bool | None
    other_type: str | None = None
    veto: Veto | None = None
    failure: guard.Failure | None = None


class Votes(NamedTuple):
    """The answer, the audit's verdict and the cluster id of each of a question's chains.

    `other_types` has the type of each answer that got no vote because it is not of the task's type.
    `vetoes` and `failures` are by the chain's index.
    """

    answers: list[str | None]
    sound: list[bool | None]
    clusters: list[int]
    other_types: tuple[str, ...] = ()
    vetoes: Mapping[int, Veto] = {}
    failures: Mapping[int, guard.Failure] = {}


def read_vote(chain: Chain, question: Question, task: Task, audit: Audit) -> Vote:
    """Reads and verifies one chain. If that raises an error, the chain has no answer.

    `audit` governs only the step audit. A user's verifier always applies.
    """
    try:
        if not task.own_fields:
            return _read(chain, question, task, audit)
        with guard.noting() as failures:
            vote = _verified(_read(chain, question, task, audit), chain, question, task)
        if vote.answer or vote.veto:  # an answer format tries the reader on several texts
            failures = [each for each in failures if each.function != "read_answer"]
        return Vote(None, None, failure=failures[0]) if failures else vote
    except UserError:  # a mistake in a user's task, which is not this chain's fault
        raise
    except Exception as error:  # a model can write anything, and one chain must not end a long run
        logging.warning("A chain of question %s casts no vote: %.200r", question.id, error)
        return Vote(None, None)


def _read(chain: Chain, question: Question, task: Task, audit: Audit) -> Vote:
    own = "" if audit == "off" else task.own_part(chain.text, question).strip()
    answer, sound = task.read_answer(chain, question), task.verify(own, question) if own else None
    other = task.other_type(chain, question) if answer is None and task.other_type else None
    return Vote(answer, sound, other)


def _verified(vote: Vote, chain: Chain, question: Question, task: Task) -> Vote:
    """Applies a user's verifier, and tries their other functions on the chain.

    The sampler and the clustering absorb those functions' errors, so this is where they are found.
    """
    own = task.own_part(chain.text, question).strip()
    if "needs_follow_up" in task.own_fields and not chain.truncated:
        task.needs_follow_up(chain.text, question)
    if vote.answer is None:
        return vote
    verdict = task.veto(own, question, vote.answer) if task.veto else None
    if isinstance(verdict, str) or not (verdict is None or verdict):
        reason = str(verdict or "verify returned False")[:_LONGEST_REASON]
        return Vote(None, vote.sound, veto=Veto(vote.answer, reason))
    if "equivalent" in task.own_fields:
        task.equivalent(vote.answer, vote.answer)
    return vote


def cluster(votes: Sequence[Vote], task: Task, audit: Audit) -> Votes:
    """Clusters equal answers. Under `before_vote`, a chain with a wrong step joins no cluster."""
    abstain = audit == "before_vote"
    counted = [None if abstain and vote.sound is False else vote.answer for vote in votes]
    with guard.noting() as failures:
        clusters = task.cluster(counted)
    if failures:
        votes = _comparable(votes, task)
        clusters = task.cluster([v.answer and a for v, a in zip(votes, counted, strict=True)])
    return Votes(
        answers=[vote.answer for vote in votes],
        sound=[vote.sound for vote in votes],
        clusters=clusters,
        other_types=tuple(vote.other_type for vote in votes if vote.other_type),
        vetoes={chain: vote.veto for chain, vote in enumerate(votes) if vote.veto},
        failures={chain: vote.failure for chain, vote in enumerate(votes) if vote.failure},
    )


def _comparable(votes: Sequence[Vote], task: Task) -> Sequence[Vote]:
    """Takes its vote from each answer that a user's equality cannot compare with earlier ones."""
    usable: list[str] = []
    failed = {}
    for answer in dict.fromkeys(vote.answer for vote in votes if vote.answer is not None):
        with guard.noting() as failures:
            for earlier in usable:
                task.equivalent(earlier, answer)
        if failures:
            failed[answer] = Vote(None, None, failure=failures[0])
        else:
            usable.append(answer)
    return [failed.get(vote.answer or "", vote) for vote in votes]


def read_votes(pool: Sequence[Sampled], task: Task, audit: Audit) -> list[Votes]:
    """Returns the votes of each question. The task's functions never see a gold answer here."""

    def of_question(question: Question, chains: Sequence[Chain]) -> Votes:
        return cluster([read_vote(chain, question, task, audit) for chain in chains], task, audit)

    return [of_question(s.question.without_gold(), with_cut_thoughts_marked(s)) for s in pool]
