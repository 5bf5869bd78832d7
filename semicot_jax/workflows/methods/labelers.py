"""Whose weights label the pool for a student, given its own state and the other student's."""

from collections.abc import Callable

from semicot_jax.model.decoder import Weights
from semicot_jax.training.step import State

# `nobody` and `teacher` need no student's weights.
LABELERS: dict[str, Callable[[State, State], Weights]] = {
    "self": lambda own, other: own.trained,
    "ema": lambda own, other: own.shadows["ema"],
    "peer": lambda own, other: other.trained,
    "peer_ema": lambda own, other: other.shadows["ema"],
}
