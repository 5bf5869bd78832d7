"""Tests a model on questions with gold answers."""

import statistics
from collections.abc import Sequence

from semicot_jax import answers
from semicot_jax.evaluation.scores import Outcome
from semicot_jax.records import Question
from semicot_jax.runtime.progress import say
from semicot_jax.workflows import gating
from semicot_jax.workflows.drawing import Reasoner

# (arm, baseline), fixed before any result is seen.
PAIRS = (
    ("few_shot", "zero_shot"),
    ("self_consistency", "few_shot"),
    ("semicot_demos", "few_shot"),
    ("supervised", "few_shot"),
    ("semicot", "few_shot"),
    ("semicot", "supervised"),
    ("semicot", "ungated"),
    ("gold", "semicot"),
)


def evaluate(
    model: Reasoner, name: str, questions: Sequence[Question], *, vote: bool = False
) -> list[Outcome]:
    """Scores the greedy chain, or with `vote` the majority of K chains."""
    kind = model.settings.data.answer_type
    outcomes = []
    for decision in gating.decide(model.draw(name, questions, greedy=not vote), kind, 1.0):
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
            continue
        arms[name] = evaluate(prompted[name], name, test, vote=name == "self_consistency")
    return arms
