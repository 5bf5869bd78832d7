import pytest

from semicot_jax.answers import FOLLOW_UP, TASKS, read_answer
from semicot_jax.records import Chain, Question

APPLES = Question(0, "Tom has 15 apples and gives 3 away. How many apples are left?")


@pytest.mark.parametrize(
    "text",
    [
        "**Final Answer:** 12\n\nThat took 2 steps.",
        "**Answer**: 12 apples\n\nThat took 2 steps.",
        "### Final Answer\n12\n\nThat took 2 steps.",
        "The final answer is:\n\n$$\n12\n$$\nThat took 2 steps.",
        "The final answer is: $\\boxed{12}$. That took 2 steps.",
        "FINAL ANSWER = 12\nThat took 2 steps.",
        'The answer to the question "How many are left?" is 12. That took 2 steps.',
        '{"answer": 12, "steps": 2}',
        "The answer would be 12. That took 2 steps.",
        "The answer is\r\n12\r\nThat took 2 steps.",
        "<answer>\nThe answer is 12</answer> That took 2 steps.",
        "答案是12个。用了2步。",
        "La respuesta es 12. Son 2 pasos.",
        "Ответ: 12\nВсего 2 шага.",
        "#### 12\nThat took 2 steps.",
        "#### 12 apples\nThat took 2 steps.",
        "#### 1. Subtract\n15 - 3 = 12",
        "#### Step 1\n15 - 3 = 12",
        "A: Tom starts with 15 apples. Then 15 - 3 = 12.",
        "Answer: Tom starts with 15 apples.\nThen 15 - 3 = 12.",
        "Answer:\n1. Tom starts with 15 apples.\n2. Then 15 - 3 = 12.",
        "The answer is as follows:\nTom starts with 15 apples.\nThen 15 - 3 = 12.",
        "The answer is found by taking 3 from 15. That leaves 12.",
        "The answer is 12. The answer is correct because 12 + 3 = 15.",
        "The answer is 12. If the answer is 11, one is missing.",
        "The answer is 12. The answer is not 18.",
        "The answer is 12. Could it be that the answer is 18?",
        "The answer is 18. No, that's wrong: 15 - 3 = 12.",
        "\\boxed{18} was hasty. The answer is 12.",
        "The answer is 12. Put it in \\boxed{}.",
        "The answer is 12.\n\n**Question 2:** What is 4 + 4?\nThe answer is 8.",
        "15 - 3 = 12.\n\nQ: A jar holds 30 beans and loses 5. What remains?\nA: The answer is 25.",
        "The answer is 12.\n### Problem 2\nWhat is 4 + 4?\nThe answer is 8.",
        "The answer is 12. Q: What is 4 + 4? A: The answer is 8.",
        "The answer is 12.\n\nAnn has 30 pens and loses 2. How many now?\nThe answer is 28.",
        "The answer is 18.\n\nWait, he gave 3 away. What is 15 - 3? The answer is 12.",
        "Given: 15 apples.\nQuestion: how many apples are left?\nThe answer is 12.",
        "Question: Tom has 15 apples.\nThe answer is 12.",
        "The answer is 12.<|im_end|>The answer is 8.",
        "The answer is 40.</think>So 12 are left.",
        "The answer is 12.<think>Or the answer is 40.",
        "The answer is 12.\n" * 40 + "Q: What is 4 + 4?\nThe answer is 8.",
    ],
)
def test_the_statement_that_counts_is_found(text):
    assert read_answer(Chain(text), APPLES, "number") == "12"


@pytest.mark.parametrize(
    "text",
    [
        r"It is \boxed{4} or \boxed{9}.",
        "The answer is 12. On reflection, the answer is 12 or 13.",
        "The answer is 12. No, the answer is not 12.",
        "The answer is 18. Wait, that is wrong.",
        "<think>15 - 3 = 12. The answer is 12.</think>",
        "15 - 3 = 12. The answer cannot be determined.",
    ],
)
def test_an_answer_that_is_hedged_withdrawn_or_only_thought_is_none(text):
    assert read_answer(Chain(text), APPLES, "number") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("15 - 3 = 12. So Tom has 12 apples. Next we", None),
        ("The answer is 12", None),
        ("The answer is 12.", None),
        ("The answer is 12,", None),
        ("The answer is 12 or", None),
        ("#### 12", None),
        (r"\boxed{12", None),
        (r"The answer is \boxed{12", None),
        ("<answer>12", None),
        ("The answer is 14. Wait. The answer is 13", None),
        ("The answer is 12. Let me expl", "12"),
        ("The answer is 12 apples.", "12"),
        ("The answer is **12**", "12"),
        ("#### 12\n", "12"),
        (r"\boxed{12}", "12"),
        ("The answer is 12. The answer is 12. The answer is 1", "12"),
        ("The answer is 12\nQ: A jar has 3", "12"),
    ],
)
def test_a_truncated_chain_votes_only_with_a_complete_statement(text, expected):
    assert read_answer(Chain(text, "length"), APPLES, "number") == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" 11.", "11"),
        (": 11 apples", "11"),
        (" that Tom has 11 apples left after giving 3 away.", "11"),
        (" that after giving 3 of the 15 away, he has 11.", "11"),
        (" 11 or 12.", None),
        (" unknown.", None),
        ("", "12"),
        (":", "12"),
        (" as shown above.", "12"),
    ],
)
def test_the_reply_to_a_follow_up_decides_unless_it_is_junk(reply, expected):
    chain = Chain("15 - 3 = 12." + FOLLOW_UP + reply, "stop", followed_up=True)
    assert read_answer(chain, APPLES, "number") == expected


@pytest.mark.parametrize(
    ("text", "answer_type", "expected"),
    [
        ("15 - 3 = 12. That is what is left.", "number", True),
        ("He has twelve.", "number", True),
        ("15 - 3 = 12. The answer is", "number", True),
        ("Hens are slow and trains are fast.", "yes_no", True),
        ("The answer is 12.", "number", False),
        ("The answer is 4 or 9.", "number", False),
        ("", "number", False),
        (" \n", "text", False),
        ("Tom likes apples.", "number", False),
        ("Tom has 15 apples. I cannot tell how many are left.", "number", False),
        ("I'm sorry, I can't help with that.", "choice", False),
        ("<think>15 - 3 = 12", "number", False),
    ],
)
def test_only_a_chain_that_worked_but_stated_nothing_needs_a_follow_up(text, answer_type, expected):
    assert TASKS[answer_type].needs_follow_up(text, APPLES) is expected


def test_gold_plays_no_part():
    told = Question(0, APPLES.text, answer="7", chain="The answer is 7.")
    assert read_answer(Chain("So it is 7 on day 1 and 9 on day 2."), told, "number") == read_answer(
        Chain("So it is 7 on day 1 and 9 on day 2."), APPLES, "number"
    )
    assert read_answer(Chain("Hard to say."), told, "number") is None
