"""What every kind of answer format provides."""

from typing import NamedTuple, Protocol

from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.errors import UserError

PLACEHOLDER = "{answer}"
MAX_VALUE_LENGTH = 20_000  # characters


class Occurrence(NamedTuple):
    """A place where a reply uses the format.

    Attributes:
        start: The position of the marker, which is the format's text just before the value.
        end: The position after the value and the text that closes it.
        span: The positions between which the value is written.
        value: The answer as it is written, without quotes, escapes or bold type.
        complete: Whether further tokens could not have changed the value.
        in_sentence: Whether words precede the marker on its line.
    """

    start: int
    end: int
    span: tuple[int, int]
    value: str
    complete: bool
    in_sentence: bool = False


class AnswerFormat(Protocol):
    """A parsed `task.answer_format`."""

    def __hash__(self) -> int: ...

    @property
    def template(self) -> str:
        """The format's text, with `{answer}` in it and with `...` for any reasoning."""

    @property
    def holds_reasoning(self) -> bool:
        """Whether the format has a place for the reasoning, and so describes a whole reply."""

    @property
    def cue(self) -> str:
        """The text after which a model writes the value, for the follow-up."""

    def find(self, reply: str) -> list[Occurrence]:
        """Returns the format's occurrences in a reply, from the first to the last."""

    def is_whole(self, chain: str, found: Occurrence) -> bool:
        """Returns whether the chain has all parts of the format around an occurrence."""

    def reasoning(self, chain: str, found: Occurrence | None) -> str:
        """Returns the chain without an occurrence."""

    def written(self, value: str) -> str:
        """Returns the text that stands for a value in the `span` of an occurrence."""

    def render(self, reasoning: str, value: str) -> str:
        """Returns the chain that has this reasoning and this value in the format."""


def refusal(template: str, problem: str) -> UserError:
    """Returns the error for a format that cannot be used."""
    return UserError(f"task.answer_format is {template!r}, {problem}")


def split_thought(chain: str) -> tuple[str, str]:
    """Returns the part in thinking tags with which a chain begins, and the rest."""
    parts = split_chain(chain)
    if not parts.reasoning:
        return "", chain
    start = len(parts.visible) - len(parts.visible.lstrip())
    return parts.text[:start], parts.text[start:]
