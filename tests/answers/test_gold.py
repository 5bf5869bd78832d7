"""Tests how gold answers are read, and how answers are scored and clustered."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.answers import TASKS, read_gold
from semicot_jax.errors import UserError
from semicot_jax.records import Question

CHOICES = ("15", "river bank", "7", "A and B", "x")


def gold(written, answer_type):
    question = Question(0, "Which?", CHOICES, written, origin="pool.jsonl, line 3")
    return read_gold(question, answer_type)


@pytest.mark.parametrize(
    ("written", "answer_type", "expected"),
    [
        (None, "number", None),
        ("  ", "number", None),
        ("39.0", "number", "39"),
        ("0", "number", "0"),
        ("1,200", "number", "1200"),
        ("1e-05", "number", "0.00001"),
        ("1e+16", "number", "10000000000000000"),
        ("1/2", "number", "0.5"),
        ("$18 each", "number", "18"),
        ("9 * 2 = <<9*2=18>>18 eggs.\n#### 18", "number", "18"),
        (r"Halving 1 gives $\boxed{\frac{1}{2}}$.", "number", "0.5"),
        ("B", "choice", "B"),
        ("(b)", "choice", "B"),
        ("River bank", "choice", "B"),
        ("7", "choice", "C"),
        ("15.0", "choice", "A"),
        ("A and B", "choice", "D"),
        ("x", "choice", "E"),
        ("Yes", "yes_no", "yes"),
        ("true", "yes_no", "yes"),
        ("False", "yes_no", "no"),
        ("0", "yes_no", "no"),
        (r"$\dfrac{\pi}{2}$", "math", r"\frac{\pi}{2}"),
        (r"So it is $\boxed{x + 1}$.", "math", "x+1"),
        ("The answer is $x + 1$.", "math", "x+1"),
        ("007", "text", "007"),
        ("Unknown", "text", "unknown"),
        ("New York.", "text", "new york"),
    ],
)
def test_gold_is_made_canonical(written, answer_type, expected):
    assert gold(written, answer_type) == expected


@pytest.mark.parametrize(
    ("written", "answer_type"),
    [
        ("many", "number"),
        ("nan", "number"),
        ("3 or 4", "number"),
        ("3 cats and 4 dogs", "number"),
        ("1/0", "number"),
        ("1e999999999", "number"),
        ("F", "choice"),
        ("2", "choice"),
        ("maybe", "yes_no"),
        ("$$", "math"),
    ],
)
def test_unreadable_gold_names_its_origin(written, answer_type):
    with pytest.raises(UserError, match=r"pool\.jsonl, line 3: cannot read"):
        gold(written, answer_type)


@pytest.mark.parametrize(
    ("answer", "target", "expected"),
    [
        ("1/3", "0.3333333333333333", True),
        ("32/3", "10.666666666666666", True),
        ("0.3", "0.30000000000000004", True),
        ("0.33", "0.3333333333333333", False),
        ("1/3", "0.33", False),
        ("1000000000000001", "1000000000000000", False),
        ("12", "12", True),
        (None, "12", False),
    ],
)
def test_scoring_forgives_float_noise_and_nothing_else(answer, target, expected):
    assert TASKS["number"].is_right(answer, target) is expected


def test_a_gold_letter_of_a_repeated_option_is_the_first_copy():
    assert read_gold(Question(0, "Which?", ("6", "7", "6"), "C"), "choice") == "A"


def test_votes_do_not_forgive_float_noise():
    assert not TASKS["number"].equivalent("1/3", "0.3333333333333333")
    assert TASKS["number"].cluster([str(10**30), str(10**30 + 1)]) == [0, 1]


@given(
    st.lists(st.sampled_from([None, "1", "2", "1/3", "0.5"])), st.sampled_from(["number", "math"])
)
def test_cluster_ids_follow_first_appearance(answers, answer_type):
    order = list(dict.fromkeys(answer for answer in answers if answer is not None))
    expected = [-1 if answer is None else order.index(answer) for answer in answers]
    assert TASKS[answer_type].cluster(answers) == expected
