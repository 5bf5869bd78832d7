"""The tasks that come with the package."""

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

from semicot_jax.answers import compare, extract, extract_label, gold, prompts, units
from semicot_jax.answers.parsing.label_set import LabelSet, label_set
from semicot_jax.answers.parsing.scope import own_part
from semicot_jax.answers.readers import date, label
from semicot_jax.answers.task import Task
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Question


def built_in_task(name: str, labels: Sequence[str] = ()) -> Task:
    """Returns the task for a value of `data.answer_type`. Only `label` takes `labels`."""
    if name == "label":
        return _label_task(label_set(label.checked(labels)))
    if labels:
        raise UserError(
            f"task.labels is set, but data.answer_type is {name}, which has no labels. Add "
            "--config.data.answer_type=label, or leave task.labels empty."
        )
    return TASKS[name]


def _label_task(labels: LabelSet) -> Task:
    return Task(
        name="label",
        read_answer=functools.partial(extract_label.read_answer, labels=labels),
        read_gold=functools.partial(gold.read_gold_label, labels=labels),
        own_part=functools.partial(extract_label.own_part, labels=labels),
        needs_follow_up=functools.partial(extract_label.needs_follow_up, labels=labels),
        end_with_answer=functools.partial(extract_label.end_with_answer, labels=labels),
        classes=functools.partial(_labels, labels=labels),
        allows_choices=False,
        depends_on=labels.labels,
    )


def _ending(line: str) -> Callable[[str, str], str]:
    return functools.partial(prompts.end_with_answer, line=line)


def _built_in(name: AnswerType, **others: Any) -> Task:
    """Returns the task that uses this package's reader for `name`."""
    return Task(
        name=name,
        read_answer=functools.partial(extract.read_answer, answer_type=name),
        read_gold=functools.partial(gold.read_gold, answer_type=name),
        own_part=functools.partial(own_part, answer_type=name),
        needs_follow_up=functools.partial(extract.needs_follow_up, answer_type=name),
        other_type=functools.partial(extract.other_type, answer_type=name),
        **others,
    )


def _letters(question: Question) -> Sequence[str]:
    return string.ascii_uppercase[: len(question.choices)]


def _labels(question: Question, labels: LabelSet) -> Sequence[str]:
    return labels.labels


def _unchecked(text: str, question: Question) -> None:
    return None


def _yes_and_no(question: Question) -> Sequence[str]:
    return "yes", "no"


TASKS: dict[str, Task] = {
    "number": _built_in(
        "number",
        equivalent=units.same_quantity,
        matches_gold=compare.matches_number,
        allows_choices=False,
    ),
    "choice": _built_in("choice", end_with_answer=_ending("The answer is ({})."), classes=_letters),
    "yes_no": _built_in("yes_no", classes=_yes_and_no),
    "math": _built_in(
        "math",
        equivalent=compare.same_expression,
        matches_gold=compare.matches_expression,
        end_with_answer=_ending("The answer is \\boxed{{{}}}."),
        has_time_limit=True,
    ),
    "text": _built_in("text"),
    # The audit would take a calendar's "31 + 1 = 1 January" for a wrong step.
    "date": _built_in("date", matches_gold=date.matches, verify=_unchecked, allows_choices=False),
}
