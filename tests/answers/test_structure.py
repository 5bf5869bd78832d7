"""Tests what is read before any prose: thinking tags, control tokens, JSON and boxes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.answers import TASKS, own_part, read_answer
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.records import Chain, Question

PENS = Question(0, "A box holds 12 pens. How many pens are in 4 boxes?", ("16", "48"))
DRAFT = "Maybe the answer is 16."
THOUGHTS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<Thinking>", "</Thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("<scratchpad>", "</scratchpad>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("analysis", "assistantfinal"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


def read(text, answer_type="number", reason=None):
    return read_answer(Chain(text, reason), PENS, answer_type)


@pytest.mark.parametrize(("opening", "closing"), THOUGHTS)
def test_only_the_reply_votes(opening, closing):
    text = f"{opening}{DRAFT}{closing}48"
    assert (split_chain(text).reasoning, split_chain(text).reply.strip()) == (DRAFT, "48")
    assert read(text) == read(own_part(text, PENS, "number")) == "48"
    assert "|" not in own_part(text, PENS, "number")
    assert read(f"{opening}{DRAFT}{closing}") is None
    if opening:
        assert read(opening + DRAFT) is None
        assert not TASKS["number"].needs_follow_up(f"{opening}So 12 + 4 = 16.", PENS)


@pytest.mark.parametrize(
    "text", ["Analysis: 12 * 4 = 48.", "analysis shows that 12 * 4 = 48.", "If a<b>c, 12 * 4 = 48."]
)
def test_ordinary_text_is_no_thought(text):
    assert (read(text), own_part(text, PENS, "number")) == ("48", text)


@pytest.mark.parametrize("reason", ["length", None])
def test_a_thought_that_the_prompt_opened_has_no_vote_when_cut(reason):
    thought = "Okay, so I have boxes. " * 80 + r"That gives \boxed{16}. Wait, the boxes might"
    assert read(thought, reason=reason) is None
    assert read(thought + " multiply.</think>It is \\boxed{48}. So", reason=reason) == "48"


@pytest.mark.parametrize(
    "token",
    ["<|im_end|>", "<|eot_id|>", "</s>", "<｜end▁of▁sentence｜>", "<pad><pad>", "<end_of_turn>"],
)
def test_control_tokens_are_not_kept(token):
    text = f"<|im_start|>assistant\nThe answer is 48.{token}"
    assert (read(text), own_part(text, PENS, "number")) == ("48", "The answer is 48.")


def test_a_users_turn_ends_the_chain():
    assert read("The answer is 48.<|im_start|>user\nAnd 8? The answer is 96.") == "48"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"answer": "48", "reasoning": "At first the answer is \\boxed{16}."}', "48"),
        ('{"steps": [{"answer": 16}], "final_answer": 48}', "48"),
        ('{"answer": 48, "steps": [{"answer": 16}]}', "48"),
        ('Here you are:\n```json\n{"Final Answer": "$48$"}\n```\nThat took 2 steps.', "48"),
        ('{"reasoning": "12 * 4", "pens": 48}', "48"),
        ('{"result": {"value": 48, "unit": "pens"}}', "48"),
        ("{'reasoning': 'So 12 + 4 = 16', 'answer': '48'}", "48"),
        ('{"reasoning": "He said "16" first", "answer": "48",}', "48"),
        (r'{"reasoning": "\( 1 \neq 2 \)", "answer": "\frac{\sqrt{3}}{2}"}', r"\frac{\sqrt{3}}{2}"),
        (r'{"answer": "\\frac{1}{2}"}', "0.5"),
        ('{"answer": [[2, 7], [7, 2]]}', "(2, 7),(7, 2)"),
        ('{"answer": "48", "reasoning": "Four boxes of', "48"),
        ('With {"a": 1, "label": 2} as the input, the answer is 48.', "48"),
        ('{"reasoning": "The answer is 16. But then', None),
        ('{"reasoning": "The answer is 16.", "answer": null}', None),
        ('{"reasoning": "The answer is 16.", "answer": ""}', None),
        ('{"reasoning": "The answer is 16.", "answer": "infinitely many"}', None),
        ('{"reasoning": "The answer is 16.", "answer": "4', None),
    ],
)
def test_a_json_field_is_the_answer(text, expected):
    assert read(text, "math") == expected


@given(st.text(max_size=40), st.booleans(), st.sampled_from([None, 2]))
def test_no_text_in_another_field_changes_the_answer(reasoning, answer_first, indent):
    for answer_type, written, expected in [
        *(("number", 48, "48"), ("text", "Billing", "billing")),
        *(("choice", "B", "B"), ("yes_no", False, "no")),
    ]:
        fields = [("reasoning", f"{DRAFT} {reasoning}"), ("answer", written)]
        text = json.dumps(dict(fields[:: -1 if answer_first else 1]), indent=indent)
        assert read(text, answer_type) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"It is \boxed{48}. So the answer is a little under 50 pens.", "48"),
        (r"It is \boxed{\frac{1}{3}}. The answer is approximately 0.33.", "1/3"),
        (r"It is \boxed{48}. Checking the answer: 48 / 4 = 12.", "48"),
        (r"It is \boxed{48}. draw(48*2, 7);", "48"),
        (r"It is \boxed{16}. Wait, the answer is really 48 pens in all.", "48"),
        (r"It is \boxed{24}. Then 24 * 2 = 48.", "48"),
        (r"It is \boxed{16}. Final answer: $\boxed{}$", None),
        (r"12 + 4 = 16, so \boxed{\text{many}}", None),
    ],
)
def test_a_box_stands_until_the_chain_moves_on(text, expected):
    assert read(text) == expected
