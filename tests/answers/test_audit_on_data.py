"""Measures the step audit on public chains."""

import json
import re

import pytest

from semicot_jax.answers import arithmetic_ok, read_answer, read_gold
from semicot_jax.records import Chain, Question


def rows_of(shared, name):
    with (shared / "data" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def is_flagged(row):
    return arithmetic_ok(row["chains"][0], row["question"]) is False


def test_flags_nine_in_ten_faulty_chains(shared):
    flagged = [is_flagged(row) for row in rows_of(shared, "steps/arithmetic") if not row["valid"]]
    assert sum(flagged) >= 0.9 * len(flagged) > 0


def test_spares_valid_word_problems(shared):
    rows = rows_of(shared, "steps/word_problems")
    assert not any(is_flagged(row) for row in rows if row["valid"])


@pytest.mark.parametrize("keep_notes", [True, False])
def test_spares_gold_solutions(shared, keep_notes):
    solutions = [row["answer"] for row in rows_of(shared, "benchmarks/gsm8k/train")]
    verdicts = [arithmetic_ok(s if keep_notes else re.sub("<<.*?>>", "", s)) for s in solutions]
    assert verdicts.count(False) <= 0.005 * len(verdicts)
    assert verdicts.count(True) >= 0.9 * len(verdicts)


@pytest.mark.parametrize(
    ("name", "answer_type", "limit"),
    [
        ("outputs/math500_reference.math", "math", 0.005),
        ("outputs/mmlu_pro.choice", "choice", 0.005),
        ("outputs/zeroeval_math_l5_json.math", "math", 0.005),
        ("recorded/multiarith_k3", "number", 0.005),
        # These older models more often reach the right answer through a false equation.
        ("recorded/aqua_k7", "choice", 0.01),
        ("recorded/gsm8k_k4", "number", 0.01),
    ],
)
def test_spares_chains_with_the_right_answer(shared, name, answer_type, limit):
    flagged = []
    for row in rows_of(shared, name):
        question = Question(0, row["question"], tuple(row.get("choices", ())), row["answer"])
        gold = read_gold(question, answer_type)
        for index, text in enumerate(row["chains"]):
            if name.startswith("outputs"):
                is_right = row["stated_answers"][index] == row["answer"]
            else:
                is_right = read_answer(Chain(text), question.without_gold(), answer_type) == gold
            if is_right:
                flagged.append(arithmetic_ok(text, question.text) is False)
    assert len(flagged) > 200
    assert sum(flagged) <= limit * len(flagged)
