"""Demonstrations, prompts and the entailment judge, with a scripted model."""

import dataclasses

import pytest

from semicot_jax.answers import TASKS
from semicot_jax.config import load_settings
from semicot_jax.consensus.decision import decide
from semicot_jax.evaluation import arms
from semicot_jax.evaluation.demonstrations import best_strategy, choose_demonstrations
from semicot_jax.generation.generator import Generator
from semicot_jax.generation.local import LocalBackend
from semicot_jax.labeling.demonstrations import Candidate
from semicot_jax.labeling.entailment import judge_of
from semicot_jax.records import Chain, Question, Sampled

WORKED = Question("w", "Worked?", answer="5", chain="2 + 3 = 5. The answer is 5.")
KEPT = [Candidate(0.0, Question("k", "Kept?", answer="1", chain="The answer is 1."))]
ASKED = [Question(n, f"Question {n}?", answer="1") for n in range(5)]


def scripted(reply, overrides=None):
    """`reply` gets the prompt and the chain's number."""

    class PlainText(LocalBackend):
        chat = False

    class Scripted(Generator):
        def generate(self, name, questions, *, num_chains=1, **_):
            for question in questions:
                text = self.prompt(question)
                yield Sampled(question, tuple(Chain(reply(text, n)) for n in range(num_chains)))

    settings = load_settings("custom", overrides or {})
    return Scripted(settings, TASKS[settings.data.answer_type], PlainText(settings, ""), (WORKED,))


@pytest.mark.parametrize(
    ("with_kept", "without", "recommended"), [(1, 2, "kw"), (2, 1, "w"), (1, 1, "w")]
)
def test_kept_chains_are_recommended_only_if_they_help(with_kept, without, recommended):
    teacher = scripted(lambda text, _: f"The answer is {with_kept if 'Kept' in text else without}.")
    tested, found, _ = choose_demonstrations(teacher, KEPT, ASKED)
    assert [example.id for example in found] == list(recommended)
    assert tested.demonstrations == found


def test_without_validation_they_are_tested_but_not_recommended():
    tested, recommended, metrics = choose_demonstrations(scripted(None), KEPT, ())
    assert (len(tested.demonstrations), recommended, metrics["chosen"]) == (
        2,
        (WORKED,),
        "few_shot",
    )


def test_a_lead_within_the_noise_is_not_enough():
    plain = [True] * 10 + [False] * 12
    assert best_strategy({"few_shot": plain, "cosp": [not right for right in plain]}) == "few_shot"


@pytest.mark.parametrize(
    ("arm", "mark"),
    [
        ("plan_and_solve", "Q: Question 0?\nFirst understand the problem"),
        (
            "re_reading",
            "again: Worked?\nA: 2 + 3 = 5. The answer is 5.\n\nQ: Question 0?\nRead the",
        ),
        ("contrastive", "to avoid: 3 + 5 = 2. The answer is 2.\nA: 2 + 3 = 5."),
    ],
)
def test_each_prompt_reaches_the_model(arm, mark):
    model = scripted(
        lambda text, _: f"The answer is {int(mark in text)}.",
        {"evaluation.arms": (arm, "few_shot")},
    )
    found = arms.evaluate_prompts(model, None, ASKED[:1])
    assert [found[name][0].correct for name in (arm, "few_shot")] == [True, False]


def test_st_cot_rethinks_only_while_chains_disagree():
    asked = []

    def reply(text, number):
        asked.append(question := text.rpartition("Q: Question ")[2])
        if "earlier attempt" not in question:
            return f"The answer is {1 if question[0] == '0' else number}."
        return "The answer is 1." if question[0] == "1" else f"The answer is {len(asked)}."

    final = arms.rethink(scripted(reply), ASKED[:3])
    assert [sum(text[0] == n for text in asked) for n in "012"] == [3, 6, 9]
    assert {chain.text for chain in final[1].chains} == {"The answer is 1."}


def test_answers_join_only_if_each_entails_the_other():
    follows = {("car", "automobile"), ("automobile", "car"), ("car", "vehicle")}

    def reply(text, _):
        first, second = (line.split(": ")[1] for line in text.splitlines()[-4:-2])
        return " Yes." if (first, second) in follows else "No, yesterday"

    model = scripted(reply, {"data.answer_type": "text", "gate.clustering": "entailment"})
    chains = [
        Chain(f"The answer is {a}.") for a in ("automobile", "car", "car", "vehicle", "vehicle")
    ]
    pool, gate = [Sampled(ASKED[0], tuple(chains))], model.settings.gate
    (decision,) = decide(
        pool, model.task, dataclasses.replace(gate, max_entropy=0.5), judge_of(model)
    )
    assert (decision.accepted, decision.majority, len(decision.kept)) == (True, "car", 2)
    assert not next(decide(pool, model.task, gate)).clear
