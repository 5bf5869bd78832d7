"""`Task`, which holds all that depends on the kind of question, and the five built-in tasks."""

import dataclasses
import functools
import operator
import re
import string
from collections.abc import Callable, Sequence
from typing import Any

from semicot_jax.answers import compare, extract, gold, prompts, units
from semicot_jax.answers.arithmetic.audit import arithmetic_ok
from semicot_jax.answers.parsing.scope import own_part
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Chain, Prompt, Question

_ENDS_WITH_ANSWER = re.compile(r"answer is[^\n]{1,200}\Z", re.IGNORECASE)


def _check_arithmetic(text: str, question: Question) -> bool | None:
    return arithmetic_ok(text, question.text)


@dataclasses.dataclass(frozen=True)
class Task:
    """How to prompt for a kind of question, and how to read, compare and verify its answers.

    Answers are canonical strings, such as "0.5" for both "1/2" and "0.50". A task is pickled for
    worker processes, so build it from module-level functions.

    Attributes:
        name: The value of `data.answer_type` that selects the task. Cache keys include it.
        read_answer: Returns a chain's final answer, or None if it has none.
        read_gold: Returns a question's gold answer, or None if it has none. It raises a
            `UserError` for one that it cannot read.
        own_part: Returns a chain's text up to where it goes on to another question.
        needs_follow_up: Returns whether a finished chain's text lacks a final answer, so that the
            sampler should ask for one.
        equivalent: Returns whether two chains' answers are the same answer.
        matches_gold: Returns whether an answer is right, given the gold answer. Only metrics use
            it, so it may be more lenient than `equivalent`.
        verify: Returns whether a chain's steps are right, or None if it found nothing to check.
        prompt: Builds a prompt, and takes the arguments of `prompts.prompt`.
        answer_line: The sentence that ends a worked example, with `{}` for its answer.
        classes: Returns all the answers that a question can have. It is None for open answers.
        allows_choices: Whether a question may come with choices.
        other_type: For a chain without a vote, returns the type of its answer if that is another.
        has_time_limit: Whether `equivalent` may give up, so that two hosts can disagree.
    """

    name: str
    read_answer: Callable[[Chain, Question], str | None]
    read_gold: Callable[[Question], str | None]
    own_part: Callable[[str, Question], str]
    needs_follow_up: Callable[[str, Question], bool]
    equivalent: compare.Equality = operator.eq
    matches_gold: compare.Equality = operator.eq
    verify: Callable[[str, Question], bool | None] = _check_arithmetic
    prompt: Callable[..., Prompt] = prompts.prompt
    answer_line: str = "The answer is {}."
    classes: Callable[[Question], Sequence[str]] | None = None
    allows_choices: bool = True
    other_type: Callable[[Chain, Question], str | None] | None = None
    has_time_limit: bool = False

    def cluster(self, answers: Sequence[str | None]) -> list[int]:
        """Returns a cluster id for each answer, counted from 0. None gets the id -1."""
        return compare.cluster_ids(answers, self.equivalent)

    def is_right(self, answer: str | None, gold: str) -> bool:
        """Returns whether there is an answer and it matches the gold answer."""
        return answer is not None and self.matches_gold(answer, gold)

    def check(self, question: Question) -> None:
        """Raises a `UserError` if the question has choices that this task cannot use or see."""
        if question.unread_choices and self.name == "choice":
            raise UserError(
                f"{question.origin}: the question has no choices, but its row seems to hold some. "
                f"Name them with --config.data.columns.choices={question.unread_choices}, or "
                "remove what is there if it is something else."
            )
        if len(question.choices) > 26:
            raise UserError(f"{question.origin}: there are more choices than the letters A to Z.")
        if question.choices and not self.allows_choices:
            raise UserError(
                f"{question.origin}: the question has choices, but data.answer_type is "
                f"{self.name}. Add --config.data.answer_type=choice."
            )

    def with_answer_line(self, example: Question) -> Question:
        """Returns a worked example whose chain ends by stating its answer, as the model should."""
        chain = (example.chain or "").strip()
        if not _ENDS_WITH_ANSWER.search(chain):
            chain += "\n" + self.answer_line.format(self.read_gold(example))
        return dataclasses.replace(example, chain=chain.lstrip())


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


def _yes_and_no(question: Question) -> Sequence[str]:
    return "yes", "no"


TASKS: dict[AnswerType, Task] = {
    "number": _built_in(
        "number",
        equivalent=units.same_quantity,
        matches_gold=compare.matches_number,
        allows_choices=False,
    ),
    "choice": _built_in("choice", answer_line="The answer is ({}).", classes=_letters),
    "yes_no": _built_in("yes_no", classes=_yes_and_no),
    "math": _built_in(
        "math",
        equivalent=compare.same_expression,
        matches_gold=compare.matches_expression,
        answer_line="The answer is \\boxed{{{}}}.",
        has_time_limit=True,
    ),
    "text": _built_in("text"),
}
