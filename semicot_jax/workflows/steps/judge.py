"""The loaded model judges whether one free-text answer entails another."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from semicot_jax.consensus import entailment
from semicot_jax.records import Question
from semicot_jax.workflows.steps.drawing import Reasoner
from semicot_jax.workflows.steps.gating import Judge, Read

Claim = tuple[str | None, ...]  # a question, an answer, and one that should follow

_YES = re.compile(r"\W*yes\b", re.IGNORECASE)
_REPLY_TOKENS = 4
_EXAMPLES = (
    (("Who wrote Hamlet?", "william shakespeare", "shakespeare"), "Yes."),
    (("Which planet is the largest?", "jupiter", "saturn"), "No."),
    (("What does she keep as a pet?", "an animal", "a dog"), "No."),
    (("How did he get to work?", "by bicycle", "he cycled"), "Yes."),
    (("Where is the key?", "under the mat", "on the table"), "No."),
)


def judge_of(model: Reasoner) -> Judge | None:
    if model.settings.gate.clustering != "entailment":
        return None
    brief = dataclasses.replace(
        model.settings.sampling, max_new_tokens=_REPLY_TOKENS, follow_up=False
    )
    model = dataclasses.replace(model, settings=dataclasses.replace(model.settings, sampling=brief))
    shown = [Question("", _asked(claim), chain=reply) for claim, reply in _EXAMPLES]
    return functools.partial(_join, model.shown(shown))


def _join(model: Reasoner, read: Read) -> Read:
    claims = [
        {
            (a, b): (
                sampled.question.text,
                *(votes.answers[votes.clusters.index(i)] for i in (a, b)),
            )
            for a, b in entailment.pairs(votes.clusters)
        }
        for sampled, votes in read
    ]
    forward = _upheld(model, [claim for each in claims for claim in each.values()])
    both = {(q, a, b) for q, b, a in _upheld(model, [(q, b, a) for q, a, b in forward])}
    return [
        (sampled, votes._replace(clusters=entailment.merge(votes.clusters, equivalent)))
        for (sampled, votes), each in zip(read, claims, strict=True)
        for equivalent in [{pair for pair, claim in each.items() if claim in both}]
    ]


def _upheld(model: Reasoner, claims: Sequence[Claim]) -> list[Claim]:
    asked = [Question(number, _asked(claim)) for number, claim in enumerate(claims)]
    replies = zip(claims, model.draw("entailment", asked, greedy=True), strict=True)
    return [claim for claim, reply in replies if _YES.match(reply.chains[0].text)]


def _asked(claim: Claim) -> str:
    question, first, second = claim
    return (
        f"{question}\nFirst answer: {first}\nSecond answer: {second}\n"
        "If the first answer is right, must the second be right too? Say yes or no."
    )
