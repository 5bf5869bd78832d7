"""`Filter`, which turns decisions into pseudo-labels, with the types that it takes and returns."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from semicot_jax.answers import Task
from semicot_jax.consensus.decision import Decision
from semicot_jax.presets import MethodConfig
from semicot_jax.records import Question, TrainingExample
from semicot_jax.training.passes import LabelKind

Group = tuple[TrainingExample, ...]  # chains of one question that a loss sees together
SecondAnswer = Callable[[Question], str | None]


def no_answer(question: Question) -> None:
    """The `second_answer` of a job whose filter has not asked for one."""


@dataclasses.dataclass(frozen=True)
class Context:
    """What a filter may need besides the decisions.

    Attributes:
        method: The method's settings, such as `threshold`.
        task: The run's task.
        seed: The run's seed, for any random choice.
        labeled: The labeled worked examples.
        statistics: The `statistics` that the filter returned in the previous round.
        direct: For each question, the decision on the labeler's reply when it is asked for the
            answer alone. The replies are sampled only if you read this. It is None until a
            student that has learned from pseudo-labels is the labeler.
        second_answer: Returns the `supervised` control's answer to a question of the pool, or None
            if it gave none. It needs `Filter.needs_second_answer`.
    """

    method: MethodConfig
    task: Task
    seed: int = 0
    labeled: Sequence[Question] = ()
    statistics: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    direct: Iterable[Decision] | None = None
    second_answer: SecondAnswer = no_answer


@dataclasses.dataclass(frozen=True)
class PseudoLabels:
    """What a student learns from in one round, besides the labeled examples.

    Attributes:
        groups: For each question, its groups of chains, the best first. Each epoch trains on the
            next group. A question without any is ignored.
        statistics: Values that JSON can hold, which the filter gets back in the next round.
        labeled: Further examples to train on as labeled ones.
        margins: For each class of answer, what the `margin` loss adds to its logit.
        pool_size: The number of questions that were labeled. The job fills it in.
        metrics: The round's entry in `results.json`. The job fills it in.
    """

    groups: Sequence[Sequence[Group]] = ()
    statistics: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    labeled: Sequence[TrainingExample] = ()
    margins: Mapping[str, float] = dataclasses.field(default_factory=dict)
    pool_size: int = 0
    metrics: Mapping[str, Any] = dataclasses.field(default_factory=dict)


Select = Callable[[Iterable[Decision], Context], PseudoLabels]


@dataclasses.dataclass(frozen=True)
class Filter:
    """Chooses the chains that a student learns from. `train.gate` names one, or a bare function.

    Attributes:
        select: Takes a stream of decisions, without gold answers, and a `Context`.
        gives: The kind of pseudo-label that it returns, which the loss must take. With None, any
            loss is allowed.
        uses_threshold: Whether it reads `Decision.accepted` or `kept`. The gate is then certified
            again in each round that a student labels.
        needs_all_chains: Whether it looks at rejected questions, so that none may stop early.
        needs_classes: Whether it works only for a task whose questions share a set of answers.
        needs_logprobs: Whether it reads the chains' log-probabilities.
        needs_second_answer: Whether it calls `Context.second_answer`. The job then trains the
            `supervised` control first, and has it answer the pool.
        needs_gold: Whether it is shown gold answers. Only a control's filter may ask for them.
        remedy: The advice to print when it keeps nothing, without a full stop.

    Example:
        def short(decisions, context):
            kept = ([k for k in d.kept if len(k.question.chain) < 400] for d in decisions)
            return PseudoLabels([one_per_group(chains) for chains in kept])

        SHORT = Filter(short, gives="labels", uses_threshold=True, needs_all_chains=False)
    """

    select: Select
    gives: LabelKind | None = None
    uses_threshold: bool = False
    needs_all_chains: bool = True
    needs_classes: bool = False
    needs_logprobs: bool = False
    needs_gold: bool = False
    remedy: str = "Lower train.threshold or train.confidence_temperature"
    needs_second_answer: bool = False


def as_filter(gives: LabelKind = "labels", **needs: Any) -> Callable[[Select], Filter]:
    """Returns a decorator that makes a function a `Filter` with these fields."""
    return lambda select: Filter(select, gives, **needs)


def one_per_group(chains: Iterable[TrainingExample], **changes: Any) -> list[Group]:
    """Puts each chain in a group of its own, with any changed fields, such as `weight=0.5`."""
    return [(dataclasses.replace(chain, **changes),) for chain in chains]
