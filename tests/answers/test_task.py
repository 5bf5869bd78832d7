"""Tests `Task` on the built-in tasks."""

import dataclasses
import pickle

import pytest

from semicot_jax.answers import TASKS
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question

# Each task has a question, and the canonical form of that question's gold answer.
EXAMPLES = {
    "number": (Question(0, "How much?", answer="1/2"), "0.5"),
    "choice": (Question(0, "Where?", ("desert", "river"), answer="river"), "B"),
    "yes_no": (Question(0, "Is it?", answer="False"), "no"),
    "math": (Question(0, "Which angle?", answer=r"$\dfrac{\pi}{2}$"), r"\frac{\pi}{2}"),
    "text": (Question(0, "Which city?", answer="New York"), "new york"),
    "date": (Question(0, "When?", answer="11 March 2026"), "2026-03-11"),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_task_reads_back_its_own_answer_line(name):
    task, (question, expected) = TASKS[name], EXAMPLES[name]
    example = task.with_answer_line(dataclasses.replace(question, chain="Let me think."))
    assert task.read_answer(Chain(example.chain), question.without_gold()) == expected
    assert task.read_gold(question) == expected
    assert not task.needs_follow_up(example.chain, question)
    assert task.with_answer_line(example) == example


@pytest.mark.parametrize("name", TASKS)
def test_a_task_works_after_pickling(name):
    task, (question, expected) = pickle.loads(pickle.dumps(TASKS[name])), EXAMPLES[name]
    chain = Chain("2 + 2 = 5. " + task.end_with_answer("", expected))
    assert task.name == name
    assert task.is_right(task.read_answer(chain, question), task.read_gold(question))
    assert task.cluster([expected, None, expected]) == [0, -1, 0]
    assert task.verify(chain.text, question) is (None if name == "date" else False)


def test_only_tasks_with_closed_answers_have_classes():
    question, _ = EXAMPLES["choice"]
    classes = {name: list(task.classes(question)) for name, task in TASKS.items() if task.classes}
    assert classes == {"choice": ["A", "B"], "yes_no": ["yes", "no"]}


@pytest.mark.parametrize(
    ("name", "count", "message"),
    [("number", 2, "answer_type=choice"), ("choice", 27, "more choices than the letters")],
)
def test_choices_that_a_task_cannot_use_are_refused(name, count, message):
    question = Question(0, "Which?", tuple(map(str, range(count))), origin="pool.jsonl, line 3")
    with pytest.raises(UserError, match=f"line 3: .*{message}"):
        TASKS[name].check(question)
