"""What the fields of `task` add to prompts."""

import dataclasses

import pytest

from semicot_jax.answers import TASKS, prompts
from semicot_jax.answers.resolve import resolve
from semicot_jax.answers.wording import worded
from semicot_jax.records import Question
from semicot_jax.settings import TaskFields

FIELDS = TaskFields(
    system="Sort {tickets}.",
    instruction="Which team?",
    answer_format="LABEL: {answer}",
    labels=("billing", "bug"),
)
RULES = (
    "The answer is one of these labels:\nbilling, bug\n"
    "End your reply with your answer in this format:\nLABEL: YOUR_ANSWER"
)
TICKETS = resolve("label", FIELDS)
ASKED = Question(1, "It crashes.")
SHOWN = TICKETS.with_answer_line(Question(2, "Refund me.", answer="billing", chain="Money."))


@pytest.mark.parametrize("name", ["number", "choice", "yes_no", "math", "text"])
def test_empty_fields_change_nothing(name):
    assert worded(TASKS[name], TaskFields()) is TASKS[name]


def test_the_rules_come_once_and_the_instruction_after_each_question():
    assert TICKETS.prompt(ASKED, [SHOWN], chat=True, instruct=False) == [
        {"role": "system", "content": "Sort {tickets}."},
        {"role": "user", "content": f"{RULES}\n\nRefund me.\nWhich team?"},
        {"role": "assistant", "content": "Money.\nLABEL: billing"},
        {"role": "user", "content": "It crashes.\nWhich team?"},
    ]
    assert TICKETS.prompt(ASKED, [SHOWN], chat=False, instruct=False) == (
        f"Sort {{tickets}}.\n\n{RULES}\n\nQ: Refund me.\nWhich team?\nA: Money.\nLABEL: billing\n\n"
        "Q: It crashes.\nWhich team?\nA:"
    )


def test_a_request_for_steps_names_the_format_and_no_other_ending():
    asked = TICKETS.prompt(ASKED, chat=True, instruct=True)[-1]["content"]
    assert asked.endswith("LABEL: YOUR_ANSWER")
    assert "step by step" in asked
    assert '"The answer is"' not in asked
    as_json = resolve("number", TaskFields(answer_format='{"why": "...", "n": {answer}}'))
    assert as_json.prompt(ASKED, chat=False, instruct=True).endswith("It crashes.\nA:")


def test_a_request_for_the_answer_alone_has_the_last_word():
    asked = TICKETS.prompt(prompts.answer_only(ASKED), chat=True, instruct=True)[-1]["content"]
    assert asked.endswith("It crashes.\nWhich team?\nGive only the answer.")


def test_the_instruction_follows_the_choices():
    task = resolve("choice", TaskFields(instruction="Pick one."))
    asked = task.prompt(Question(1, "Which?", ("x", "y")), chat=True, instruct=False)
    assert asked == [{"role": "user", "content": "Which?\n(A) x\n(B) y\nPick one."}]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"One.\nnext: two.\n\nThree.", "One.\nnext: two.\n\nThree."),
        (r"Use \nu and \neq.", r"Use \nu and \neq."),
        ("Print '\\n'.\nStop.", "Print '\\n'.\nStop."),
    ],
)
def test_a_typed_line_break_is_one(typed, meant):
    task = resolve("number", TaskFields(system=typed))
    assert task.prompt(ASKED, chat=True, instruct=False)[0]["content"] == meant


def test_a_date_is_asked_for_in_one_form_unless_the_user_names_one():
    for instruction, times in (("", 1), ("Answer as MM/DD/YYYY.", 0)):
        task = resolve("date", TaskFields(instruction=instruction))
        assert task.prompt(ASKED, chat=False, instruct=False).count("YYYY-MM-DD") == times


def test_each_field_changes_what_a_student_depends_on():
    changes = {"system": "", "instruction": "", "answer_format": "", "labels": ("bug", "other")}
    others = [resolve("label", dataclasses.replace(FIELDS, **{n: v})) for n, v in changes.items()]
    assert len({task.depends_on for task in (TICKETS, *others)}) == 5


def test_a_json_chain_gets_no_sentence_after_it():
    task, chain = resolve("number", TaskFields(instruction="Use JSON.")), '{"answer": 5}'
    assert task.end_with_answer(chain, "5") == chain
    assert task.end_with_answer("Why.", "5") == "Why.\nThe answer is 5."
