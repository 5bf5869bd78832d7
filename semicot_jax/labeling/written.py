"""`Written`, a labeled question whose chain the user did not supply."""

import dataclasses
import enum

from semicot_jax.answers import Task
from semicot_jax.records import Question, TrainingExample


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
    return dataclasses.replace(Written(**fields), chain=chain, source=source)


def answer_alone(question: Question, task: Task) -> Question:
    """Returns a labeled question whose chain only states its answer, in the task's format."""
    return task.with_answer_line(written(question, "", Source.ANSWER_ALONE))


def source_of(example: Question) -> Source:
    """Returns where a worked example's chain comes from."""
    return example.source if isinstance(example, Written) else Source.USER


def has_chain(example: Question) -> bool:
    """Returns whether a worked example is more than a stand-in that only states the answer."""
    return source_of(example) != Source.ANSWER_ALONE


def to_learn(example: Question, task: Task) -> TrainingExample:
    """Returns a labeled example as a student learns it.

    An answer alone follows a request for only the answer, or it would teach the student to guess
    on just the hardest questions. A label needs no working, so it follows the usual prompt.
    """
    is_label = bool(task.classes) and task.name not in ("choice", "yes_no")
    return TrainingExample(example, answer_only=not (has_chain(example) or is_label))
