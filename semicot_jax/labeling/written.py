"""`Written`, a labeled question whose chain the user did not supply."""

import dataclasses
import enum

from semicot_jax.answers import Task
from semicot_jax.records import Question


class Source(enum.IntEnum):
    """Where a labeled question's chain comes from. Prompts prefer the earlier sources."""

    USER = 0
    TEACHER = 1
    RATIONALIZED = 2
    ANSWER_ALONE = 3


@dataclasses.dataclass(frozen=True, slots=True)
class Written(Question):
    """A worked example that knows who wrote its chain."""

    source: Source = Source.TEACHER


def written(question: Question, chain: str | None, source: Source) -> Written:
    """Returns a labeled question with a chain from `source`."""
    fields = {field.name: getattr(question, field.name) for field in dataclasses.fields(Question)}
    return Written(**fields | {"chain": chain}, source=source)


def answer_alone(question: Question, task: Task) -> Question:
    """Returns a labeled question whose chain only states its answer, in the task's format."""
    return task.with_answer_line(written(question, "", Source.ANSWER_ALONE))


def source_of(example: Question) -> Source:
    """Returns where a worked example's chain comes from."""
    return example.source if isinstance(example, Written) else Source.USER


def has_chain(example: Question) -> bool:
    """Returns whether a worked example is more than a stand-in that only states the answer."""
    return source_of(example) != Source.ANSWER_ALONE
