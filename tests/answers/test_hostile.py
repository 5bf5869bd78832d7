"""Tests that no chain raises an error, and that reading a long one does not take quadratic time."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.answers import TASKS, read_answer, votes
from semicot_jax.answers.built_in import built_in_task
from semicot_jax.records import Chain, Question, Sampled

TYPES = {**TASKS, "label": built_in_task("label", ("A", "yes", "1", "not one"))}
QUESTION = Question(0, "How many of the 5 are left?", ("1", "2", "none"))
PIECES = [
    *["The answer is ", "Answer:", "\nA: ", "#### ", "\\boxed{", "<answer>", "</answer>", "\nQ: "],
    *["<think>", "</think>", "\\frac", "\\overline{3}", "{", "}", "(", ")", "$", "**", "\n", " "],
    *[
        "0",
        "1",
        "999",
        ".",
        ",",
        "/",
        "-",
        "^",
        "e",
        "=",
        "²",
        "½",
        "٣",
        "İ",
        "ſix",
        "fıve",
        "\x00",
    ],
    *["LABEL: ", "Rating: ", "March ", "2026", "03/04/", "th", "年", "月", "_"],
    *[" or ", "not ", "A", "yes", "one", " hundred", " thouſand", " third", '"', "\ud800"],
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(), st.booleans())
def test_any_text_gives_an_answer_or_none(text, truncated):
    for task in TYPES.values():
        for opening in ("", "The answer is "):
            chain = Chain(opening + text, "length" if truncated else "stop")
            answer = task.read_answer(chain, QUESTION)
            assert answer is None or (answer and answer == answer.strip())
            assert task.needs_follow_up(chain.text, QUESTION) in (True, False)


@pytest.mark.parametrize("piece", ["9", "(", "{", "9^", "1,", "1/", " ", "\\boxed{", "<think>"])
def test_a_megabyte_of_one_thing_is_no_number(piece):
    flood = piece * (2**20 // len(piece))
    for text in (flood, "The answer is " + flood):
        answers = {kind: task.read_answer(Chain(text), QUESTION) for kind, task in TASKS.items()}
        assert (
            answers["number"] is answers["choice"] is answers["yes_no"] is answers["date"] is None
        )


@pytest.mark.parametrize("written", ["9^9^9^9", "1e999999999", "1e-999999999", "9" * 1500, "1/0.0"])
def test_huge_numbers_are_not_computed(written):
    assert read_answer(Chain(f"The answer is {written}."), QUESTION, "number") is None


def test_the_longest_numbers_stay_exact():
    digits = "123456789" * 100
    assert read_answer(Chain(f"#### {digits}"), QUESTION, "number") == digits
    tiny = read_answer(Chain(f"#### 1/{2**3300}"), QUESTION, "number")
    assert tiny == "0." + str(5**3300).zfill(3300)


def test_an_answer_survives_a_flood_after_it():
    assert read_answer(Chain("The answer is 8.\n" + "9 " * 2**19), QUESTION, "number") == "8"


def test_a_chain_that_breaks_the_reader_only_loses_its_vote(caplog):
    task = dataclasses.replace(TASKS["number"], read_answer=lambda c, _: str(1 // len(c.text)))
    (found,) = votes.read_votes([Sampled(QUESTION, (Chain(""), Chain("1")))], task, "off")
    assert (found.answers, "casts no vote" in caplog.text) == ([None, "1"], True)
