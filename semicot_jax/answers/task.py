"""`Task`, which holds all that depends on the kind of question."""

import dataclasses
import operator
from collections.abc import Callable, Sequence

from semicot_jax.answers import compare, extract, prompts
from semicot_jax.answers.arithmetic.audit import arithmetic_ok
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Prompt, Question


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
        end_with_answer: Takes a chain and its answer, and returns the chain as a worked example
            shows it, with the answer at its end.
        cue: The text that the sampler appends to a chain to ask for its answer.
        classes: Returns all the answers that a question can have. It is None for open answers.
        allows_choices: Whether a question may come with choices.
        other_type: For a chain without a vote, returns the type of its answer if that is another.
        has_time_limit: Whether `equivalent` may give up, so that two hosts can disagree.
        depends_on: What else decides how the task behaves, such as its prompt's wording and the
            source of a user's functions. A student is trained anew when it changes.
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
    end_with_answer: Callable[[str, str], str] = prompts.end_with_answer
    cue: str = extract.FOLLOW_UP
    classes: Callable[[Question], Sequence[str]] | None = None
    allows_choices: bool = True
    other_type: Callable[[Chain, Question], str | None] | None = None
    has_time_limit: bool = False
    depends_on: tuple[str, ...] = ()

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
        chain = self.end_with_answer((example.chain or "").strip(), self.read_gold(example) or "")
        return dataclasses.replace(example, chain=chain)

    def messages(self, example: Question) -> list[dict[str, str]]:
        """Returns a worked example as the chat that a student learns from."""
        asked = self.prompt(example.without_gold(), (), chat=True, instruct=False)
        assert not isinstance(asked, str)
        return [*asked, {"role": "assistant", "content": example.chain or ""}]
