"""Tests a model on questions with gold answers."""

import statistics
from collections.abc import Collection, Sequence

from semicot_jax import answers
from semicot_jax.evaluation.scores import Outcome
from semicot_jax.records import Question
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Gate
from semicot_jax.workflows import gating
from semicot_jax.workflows.drawing import Reasoner


def pairs(arms: Collection[str]) -> list[tuple[str, str]]:
    """The (arm, baseline) pairs to compare, which no result has a say in."""
    teacher = "few_shot" if "few_shot" in arms else "zero_shot"
    return [
        ("few_shot", "zero_shot"),
        *((arm, teacher) for arm in ("self_consistency", "semicot_demos", "supervised", "semicot")),
        ("semicot", "supervised"),
        ("semicot", "ungated"),
        ("gold", "semicot"),
    ]


def evaluate(
    model: Reasoner, name: str, questions: Sequence[Question], *, vote: bool = False
) -> list[Outcome]:
    """Scores the greedy chain, or with `vote` the majority of K chains."""
    kind = model.settings.data.answer_type
    outcomes = []
    for decision in gating.decide(
        model.draw(name, questions, greedy=not vote), kind, Gate(audit="off")
    ):
        gold = answers.read_gold(decision.question, kind) or ""
        correct = answers.matches_gold(decision.majority, gold, kind)
        truncated = statistics.fmean(chain.truncated for chain in decision.chains)
        outcomes.append(Outcome(decision.majority, correct, truncated))
    return outcomes


def prompting_arms(
    teacher: Reasoner, pseudo: Sequence[Question], test: Sequence[Question]
) -> dict[str, list[Outcome]]:
    """`teacher` has the labeled demonstrations; `pseudo` are the kept chains to add to them."""
    if not test:
        say("There are no test questions, so this run cannot say whether the chains helped.")
        return {}
    prompted = {
        "zero_shot": teacher.shown(()),
        "few_shot": teacher,
        "self_consistency": teacher,
        "semicot_demos": teacher.shown([*pseudo, *teacher.demonstrations]),
    }
    arms: dict[str, list[Outcome]] = {}
    for name in teacher.settings.evaluation.arms:
        if name == "semicot_demos" and not pseudo:
            say("The semicot_demos arm is left out: the gate kept no chain.")
        elif name == "few_shot" and not teacher.demonstrations:
            say("The few_shot arm is left out: there is no labeled example to show.")
        else:
            arms[name] = evaluate(prompted[name], name, test, vote=name == "self_consistency")
    return arms
