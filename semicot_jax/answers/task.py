"""`Task`, which holds all that depends on the kind of question."""

import collections
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from semicot_jax.answers import compare, extract, prompts
from semicot_jax.answers.arithmetic.audit import arithmetic_ok
from semicot_jax.answers.parsing import scope
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Prompt, Question


def _check_arithmetic(text: str, question: Question) -> bool | None:
    return arithmetic_ok(text, question.text)


def _no_answer(chain: Chain, question: Question) -> None:
    return None


def _as_written(question: Question) -> str | None:
    return (question.answer or "").strip() or None


def _never(text: str, question: Question) -> bool:
    return False


_OWN_PART = functools.partial(scope.own_part, answer_type="text")


@dataclasses.dataclass(frozen=True)
class Task:
    """How to prompt for a kind of question, and how to read, compare and verify its answers.

    Answers are canonical strings, such as "0.5" for both "1/2" and "0.50". A task of your own
    needs a `read_answer`, or the `name` of a built-in answer type. docs/own_task.md builds one.

    Example:
        TASK = Task("number", verify=lambda answer: float(answer) >= 0)

    Attributes:
        name: The task's name, which cache keys include. With the name of a built-in answer type,
            that type supplies the fields that you leave out.
        read_answer: Takes a `Chain` and its `Question`, and returns the final answer, or None if
            there is none. Your own reader gets the reply without any thinking, and may take any
            of `chain`, its `text` and `question` by name.
        read_gold: Returns a question's gold answer, or None if it has none. It raises a
            `UserError` for one that it cannot read. By default it takes the answer as written.
        own_part: Returns a chain's text up to where it goes on to another question.
        needs_follow_up: Returns whether a finished chain's text lacks a final answer, so that the
            sampler should ask for one. By default that is so if your reader finds none.
        equivalent: Returns whether two chains' answers are the same answer.
        matches_gold: Returns whether an answer is right, given the gold answer. Only metrics use
            it, so it may be more lenient than `equivalent`, which it is by default.
        verify: Your verifier, which takes any of `text`, `question` and `answer` by name. It
            vetoes the chain by returning False, or a string that says why. In a built-in task,
            this is the step audit, which takes the text and the question.
        prompt: Builds a prompt, and takes the arguments of `prompts.prompt`.
        end_with_answer: Takes a chain and its answer, and returns the chain as a worked example
            shows it, with the answer at its end.
        cue: The text that the sampler appends to a chain to ask for its answer.
        classes: Returns all the answers that a question can have. It is None for open answers.
        allows_choices: Whether a question may come with choices.
        other_type: For a chain without a vote, returns the type of its answer if that is another.
        has_time_limit: Whether `equivalent` may give up, so that two hosts can disagree.
        depends_on: What else decides how the task behaves, such as its prompt's wording and the
            source of a user's functions. A student is trained anew when it changes. Add the text
            or the version of any file that your functions read.
        veto: Where a run keeps your verifier, so that `verify` is the step audit again.
        own_fields: The fields whose functions are the user's. A run fills it in.
    """

    name: str = "custom"
    read_answer: Callable[[Chain, Question], str | None] = _no_answer
    read_gold: Callable[[Question], str | None] = _as_written
    own_part: Callable[[str, Question], str] = _OWN_PART
    needs_follow_up: Callable[[str, Question], bool] = _never
    equivalent: compare.Equality = operator.eq
    matches_gold: compare.Equality = operator.eq
    verify: Callable[..., Any] = _check_arithmetic
    prompt: Callable[..., Prompt] = prompts.prompt
    end_with_answer: Callable[[str, str], str] = prompts.end_with_answer
    cue: str = extract.FOLLOW_UP
    classes: Callable[[Question], Sequence[str]] | None = None
    allows_choices: bool = True
    other_type: Callable[[Chain, Question], str | None] | None = None
    has_time_limit: bool = False
    depends_on: tuple[str, ...] = ()
    veto: Callable[[str, Question, str], bool | str | None] | None = None
    own_fields: tuple[str, ...] = ()

    @functools.cached_property
    def errors_so_far(self) -> collections.Counter[str]:
        """How many chains of its run a user's task has `failed` on, and how many it `answered`."""
        return collections.Counter()

    def cluster(self, answers: Sequence[str | None]) -> list[int]:
        """Returns a cluster id for each answer, counted from 0. None gets the id -1."""
        return compare.cluster_ids(answers, self.equivalent)

    def is_right(self, answer: str | None, gold: str) -> bool:
        """Returns whether there is an answer and it matches the gold answer."""
        return answer is not None and bool(self.matches_gold(answer, gold))

    def check(self, question: Question) -> None:
        """Raises a `UserError` if the question has choices that this task cannot use or see."""
        if question.unread_choices and self.name == "choice":
            raise UserError(
                f"{question.origin}: the question has no choices, but its row seems to hold some. "
                f"Name them with --config.data.columns.choices={question.unread_choices}, or "
                "remove what is there if it is something else."
            )
        if len(question.choices) > 26:
            raise UserError(
                f"{question.origin}: there are more choices than the letters A to Z. For a larger "
                "set of classes, remove the choices and add --config.data.answer_type=label."
            )
        if question.choices and not self.allows_choices:
            raise UserError(
                f"{question.origin}: the question has choices, but data.answer_type is "
                f"{self.name}. Add --config.data.answer_type=choice."
            )

    def with_answer_line(self, example: Question) -> Question:
        """Returns a worked example whose chain ends by stating its answer, as the model should."""
        chain = self.end_with_answer((example.chain or "").strip(), self.read_gold(example) or "")
        return dataclasses.replace(example, chain=chain)

    def messages(self, example: Question) -> list[dict[str, str]]:
        """Returns a worked example as the chat that a student learns from."""
        asked = self.prompt(example.without_gold(), (), chat=True, instruct=False)
        assert not isinstance(asked, str)
        return [*asked, {"role": "assistant", "content": example.chain or ""}]
