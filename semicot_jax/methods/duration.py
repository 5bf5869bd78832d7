"""Chooses the steps and the learning rate of a student whose config leaves them open.

docs/training.md gives the rules with examples, and docs/results.md the runs behind their numbers.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from semicot_jax.methods.method import Method
from semicot_jax.training.learning_rate import peak_rate

_EPOCHS = 2
_FEWEST_STEPS = 24  # a small set of examples needs more epochs than that to move the weights
_MOST_EPOCHS = 15  # but more than this only makes the student memorize a handful of examples


class Examples(NamedTuple):
    """The numbers of labeled examples and of pseudo-labeled chains that a student learns from."""

    labeled: int
    chains: int


def steps_for(method: Method, examples: Examples) -> int:
    """Returns the steps that suit so many examples. Both kinds get their share of each batch."""
    config, size = method.config, method.train.batch_size // method.config.students
    share = 0.0 if not examples.chains else config.pseudo_share if examples.labeled else 1.0
    places = max(1, size * (1 - share)), max(1, size * share)
    # An epoch takes a step at least, since copies of an example in one batch teach nothing more.
    epoch = max(1, examples.labeled / places[0], examples.chains / places[1])
    usual = math.ceil(max(_FEWEST_STEPS, _EPOCHS * epoch))
    if config.relabels:  # each round has examples of its own, and may keep far more than the first
        return config.rounds * usual
    return max(config.rounds, min(usual, math.ceil(_MOST_EPOCHS * epoch)))


def sized(methods: Sequence[Method], examples: Sequence[Examples], width: int) -> list[Method]:
    """Returns the student's method and its controls, with their steps and learning rates.

    A control that learns from the pool gets the student's steps, so that only their examples
    differ. The labeled-only control gets those that suit its own examples, since more would harm it
    and flatter the student.

    Args:
        methods: The student's method, and then the controls.
        examples: What each learns from in its first round with pseudo-labels.
        width: The width of the student's model.
    """
    result: list[Method] = []
    for method, own in zip(methods, examples, strict=False):
        follows = result and result[0].uses_pool and method.uses_pool
        steps = result[0].steps if follows else steps_for(method, own)
        train = dataclasses.replace(method.train, steps=method.train.steps or steps)
        result.append(method.with_duration(train.num_steps, peak_rate(train, width)))
    return result
