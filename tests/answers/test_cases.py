"""Tests the model-labelled cases, each of which stands for a kind of chain that was misread."""

import json
from pathlib import Path

import pytest

from semicot_jax.answers import TASKS
from semicot_jax.answers.votes import read_vote
from semicot_jax.records import Chain, Question

CASES = [
    json.loads(line)
    for name in ("answers.jsonl", "modern_answers.jsonl", "more_answers.jsonl")
    for line in Path(__file__).with_name(name).read_text("utf-8").splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_a_case_is_read_scored_and_audited_as_labelled(case):
    task = TASKS[case["answer_type"]]
    question = Question(0, case["question"], tuple(case.get("choices", ())), case.get("gold"))
    chain = Chain(case["text"], case.get("finish_reason"))
    vote = read_vote(chain, question.without_gold(), task, "after_vote")
    if "expected" in case:
        assert vote.answer == case["expected"]
    else:
        assert vote.answer and "gold" in case
    if "gold" in case:
        assert task.is_right(vote.answer, task.read_gold(question)) is case["matches_gold"]
    if case.get("sound"):
        assert vote.sound is not False
