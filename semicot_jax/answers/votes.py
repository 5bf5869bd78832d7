"""How a question's chains vote. Worker processes run this, so it imports no JAX."""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

from semicot_jax.answers.audit import arithmetic_ok
from semicot_jax.answers.comparing import cluster_ids
from semicot_jax.answers.reading import read_answer
from semicot_jax.answers.scope import own_part
from semicot_jax.records import AnswerType, Chain, Question, Sampled

Audit = Literal["after_vote", "before_vote", "off"]


class Vote(NamedTuple):
    answer: str | None
    sound: bool | None  # by the step audit; None where it checked nothing


class Votes(NamedTuple):
    """One entry per chain."""

    answers: list[str | None]
    sound: list[bool | None]
    clusters: list[int]


def read_vote(chain: Chain, question: Question, kind: AnswerType, audit: Audit) -> Vote:
    try:
        own = "" if audit == "off" else own_part(chain.text, question, kind).strip()
        return Vote(read_answer(chain, question, kind), arithmetic_ok(own))
    except Exception as error:  # a model can write anything, and one chain must not end a long run
        logging.warning("A chain of question %s casts no vote: %.200r", question.id, error)
        return Vote(None, None)


def cluster(votes: Sequence[Vote], kind: AnswerType, audit: Audit) -> Votes:
    abstain = audit == "before_vote"
    counted = [None if abstain and sound is False else answer for answer, sound in votes]
    return Votes([v.answer for v in votes], [v.sound for v in votes], cluster_ids(counted, kind))


def read_votes(pool: Sequence[Sampled], kind: AnswerType, audit: Audit) -> list[Votes]:
    def of_question(question: Question, chains: Sequence[Chain]) -> Votes:
        return cluster([read_vote(chain, question, kind, audit) for chain in chains], kind, audit)

    return [of_question(sampled.question.without_gold(), sampled.chains) for sampled in pool]
