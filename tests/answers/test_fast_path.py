from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semicot_jax.answers import arithmetic_ok
from semicot_jax.answers.arithmetic import audit
from semicot_jax.answers.arithmetic.fast_path import is_plainly_right

WORDS = "eggs is has and of total by plus minus times divided twice remainder x /hour ( 2 10% 1/2 -"
FILLER = st.lists(st.sampled_from(WORDS.split()), max_size=2).map(" ".join)
STEPS = [
    ("8", "-", "2", "6"),
    ("1/2", "+", "1", "1.5"),
    ("3", "x", "4", "12"),
    ("8", "/", "2", "4"),
]


def full_audit(text):
    with mock.patch.object(audit, "is_plainly_right", return_value=False):
        return arithmetic_ok(text)


@pytest.mark.parametrize(
    "clause",
    ["16-3-4=9", "she has 16 eggs - 3 eggs = 13 left", "cost = ¤1,200 × 0.5 + ¤4 = ¤604"],
)
def test_common_steps_are_recognized(clause):
    assert is_plainly_right(clause)


@pytest.mark.parametrize(
    "text",
    [
        "9 minus 3 + 4 = 7",
        "12 divided by 3 + 4 = 7",
        "1/2 of 30 + 4 = 34",
        "9 is - 3 + 1 = 7",
        "3 + 4 = 7,500,000",
        "3 + 4 = 7 * 2 = 15",
    ],
)
def test_a_true_fragment_does_not_hide_a_wrong_step(text):
    assert arithmetic_ok(text) is False


@settings(max_examples=500, deadline=None)
@given(st.sampled_from(STEPS), st.tuples(FILLER, FILLER, FILLER, FILLER))
def test_the_fast_path_hides_no_fault(step, words):
    text = "{4} {0} {5} {1} {2} {6} = {3} {7}".format(*step, *words)
    assert (arithmetic_ok(text) is False) == (full_audit(text) is False)
