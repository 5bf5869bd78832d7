"""Tests what may follow a stated answer: asides, checks, further work and other questions."""

import pytest

from semicot_jax.answers import FOLLOW_UP, TASKS, own_part, read_answer
from semicot_jax.records import Chain, Question

TOM = Question(0, "Tom has 5 bags of 12 apples and eats 8. How many apples are left?")
FISH = Question(0, "Where do fish live?", ("desert", "river", "lake"))


@pytest.mark.parametrize(
    "continuation",
    [
        " If he had eaten none, the answer would be 60.",
        " Had he eaten none, the answer would be 60.",
        "\n\nNote: the answer would be 60 if he ate none.",
        "\nExplanation: The answer is based on the 5 bags of 12 apples.",
        " The answer is derived from the 5 bags.",
        " One might say 60, but this is incorrect because 8 were eaten, leaving 44 fewer.",
        " Check: 52 + 8 = 60.",
        " To verify: 52 + 8 = 60. 60 / 12 = 5.",
        " 52 + 8 = 60, which matches.",
        "\n5 * 12 = 60.\n60 - 8 = 52.",
        " If he ate 2 more, he would have 52 - 2 = 50.",
    ],
)
@pytest.mark.parametrize("reason", ["stop", "length"])
def test_an_aside_or_a_check_leaves_the_answer_standing(continuation, reason):
    text = "The answer is 52." + continuation
    assert read_answer(Chain(text, reason), TOM, "number") == "52"
    assert not TASKS["number"].needs_follow_up(text, TOM)


@pytest.mark.parametrize(
    "text",
    [
        "Step 1: 5*12, the answer is 60.\nStep 2: 60 - 8 = 52.\nSo Tom has 52 apples left.",
        "The answer is 60. Wait, I forgot the 8 he ate, so 60 - 8 = 52.",
        "The answer is 104. Then 104/2 = 52.",
    ],
)
def test_work_that_goes_on_from_a_statement_replaces_it(text):
    assert read_answer(Chain(text), TOM, "number") == "52"
    assert read_answer(Chain(text, "length"), TOM, "number") is None
    assert TASKS["number"].needs_follow_up(text, TOM)
    assert read_answer(Chain(text + FOLLOW_UP + " 51."), TOM, "number") == "51"
    assert read_answer(Chain(text + FOLLOW_UP), TOM, "number") == "52"


@pytest.mark.parametrize("end", ["60 -", "60 - 8", "60 - 8 ="])
@pytest.mark.parametrize("reason", ["stop", "length"])
def test_unfinished_work_leaves_no_answer(end, reason):
    chain = Chain(f"The answer is 60. Wait, I forgot the 8 he ate, so {end}", reason)
    assert read_answer(chain, TOM, "number") is None


def test_a_chain_cut_at_a_step_of_its_own_has_no_vote_and_no_follow_up():
    text = "Tom has 5*12=60 apples.\n\n**Question:** What remains once some get eaten?\n60-8=52"
    assert not TASKS["number"].needs_follow_up(text, TOM)
    assert read_answer(Chain(text + "\nThe answer is 52."), TOM, "number") is None


@pytest.mark.parametrize(
    ("answer_type", "text", "expected"),
    [
        ("number", "If he eats 8, the answer would be 52.", "52"),
        ("number", "The answer is 60. Wait, if he eats 8, the answer would be 52.", "52"),
        ("number", "The answer is 60. He eats 8, so the answer would be 52.", "52"),
        ("number", "The answer is 60. But if we subtract the 8, the answer is 52.", "52"),
        ("number", "The answer is 1 200.", None),
        ("number", "The answer is 2 dozen.", None),
        ("number", "The answer is − 5.", None),
        ("number", "Answer:\n- 5 apples", "5"),
        ("choice", "The answer is (B). The next best option is (C).", "B"),
        ("choice", "The answer is (B). The second best answer is (C).", "B"),
        ("choice", "The answer is (B). Option A is dry, so that is wrong.", "B"),
        ("choice", "The answer must be wetter than a desert. Fish swim in a river.", "B"),
        ("choice", "The answer must be wetter than a desert.", None),
        ("choice", "The answer should be a river.", "B"),
        ("choice", "The answer would be (B), where it is wet.", "B"),
        ("choice", "The answer is (B) river, and (A) is dry.", "B"),
        ("choice", "The answer is (B) river, and (C) is also right.", None),
        ("text", "The answer is Paris. I hope this answer is helpful.", "paris"),
        ("text", "The answer is Paris. This answer is based on geography.", "paris"),
        ("text", "The answer is J. K. Rowling. She wrote it.", "j. k. rowling"),
        ("text", "The answer is Mt. Everest.", "mt. everest"),
        ("text", "The answer is E. coli.", "e. coli"),
        ("text", "The answer is Vitamin C. It is in limes.", "vitamin c"),
        ("yes_no", "The answer is no in general.", "no"),
        ("yes_no", "The answer is yes in general.", "yes"),
        ("yes_no", "The answer is true love.", None),
    ],
)
def test_the_whole_answer_is_read_and_nothing_else(answer_type, text, expected):
    question = FISH if answer_type == "choice" else TOM
    assert read_answer(Chain(text), question, answer_type) == expected


def test_dozens_count_when_the_question_asks_for_them():
    question = Question(0, "How many dozens is 24?")
    assert read_answer(Chain("The answer is 2 dozen."), question, "number") == "2"


@pytest.mark.parametrize(
    "rest", ["", "\n\nQ: What is 4 + 4?", "\nProblem: Add 1.", " Question: Why?", "<|im_end|>Hi"]
)
def test_own_part_is_the_chain_as_written(rest):
    own = "<think>5 * 12 = 60\nQ: and then?</think>\nThe answer is **52**."
    assert own_part(own + rest, TOM, "number") == own
