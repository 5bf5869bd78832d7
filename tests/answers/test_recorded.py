"""Tests the readers on chains that real models wrote."""

import dataclasses
import json

import pytest

from semicot_jax.answers import TASKS, read_answer, read_gold
from semicot_jax.records import Chain, Question


def recorded(shared, name, answer_type):
    """Yields each line of a recorded file, with its chains' answers and its gold answer."""
    with (shared / "data" / "recorded" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            question = Question(0, row["question"], tuple(row.get("choices", ())), row["answer"])
            blind = question.without_gold()
            answers = [read_answer(Chain(text), blind, answer_type) for text in row["chains"]]
            yield row, answers, read_gold(question, answer_type)


def test_agrees_with_the_publishers_verdicts_on_gsm8k(shared):
    agreements = [
        TASKS["number"].is_right(answer, gold) == verdict
        for row, answers, gold in recorded(shared, "gsm8k_k4", "number")
        for answer, verdict in zip(answers, row["is_correct"], strict=True)
    ]
    assert sum(agreements) / len(agreements) >= 0.998


def test_agrees_with_what_the_model_said_it_meant_on_multiarith(shared):
    agreements = [
        answer is not None and float(answer) == float(stated)
        for row, answers, _ in recorded(shared, "multiarith_k3", "number")
        for answer, stated in zip(answers, row["stated_answers"], strict=True)
        if stated is not None
    ]
    assert sum(agreements) / len(agreements) >= 0.98


@pytest.mark.parametrize(
    ("name", "answer_type", "precision", "coverage"),
    [
        ("multiarith_k3", "number", 0.97, 0.75),
        ("gsm8k_k4", "number", 0.914, 0.133),
        ("aqua_k7", "choice", 0.914, 0.268),
        ("last_letters_k40", "text", 0.914, 0.424),
    ],
)
def test_a_unanimous_gate_is_precise(shared, name, answer_type, precision, coverage):
    rows = list(recorded(shared, name, answer_type))
    verdicts = [
        TASKS[answer_type].is_right(answers[0], gold)
        for _, answers, gold in rows
        if set(TASKS[answer_type].cluster(answers)) == {0}
    ]
    assert sum(verdicts) / len(verdicts) >= precision
    assert round(len(verdicts) / len(rows), 3) >= coverage  # the baselines have three places


@pytest.mark.parametrize(
    ("name", "answer_type", "agreement"),
    [
        ("zeroeval_math_l5_json", "math", 0.98),
        ("math500_reference", "math", 1),
        ("mmlu_pro", "choice", 0.97),  # the publisher's own reading is wrong in about 1%
    ],
)
def test_agrees_with_the_answers_that_newer_models_stated(shared, name, answer_type, agreement):
    task, agreements = TASKS[answer_type], []
    with (shared / "data" / "outputs" / f"{name}.{answer_type}.jsonl").open("rb") as lines:
        for row in map(json.loads, lines):
            question = Question(0, row["question"], tuple(row.get("choices", ())))
            for text, stated in zip(row["chains"], row["stated_answers"], strict=True):
                answer = task.read_answer(Chain(text), question)
                if stated is not None and answer_type == "math":
                    stated = task.read_gold(dataclasses.replace(question, answer=stated))
                if stated is not None:
                    agreements.append(task.is_right(answer, stated))
    assert sum(agreements) / len(agreements) >= agreement
