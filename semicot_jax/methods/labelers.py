"""The values of `train.labeler` that use a student's weights. `nobody` and `teacher` need none."""

from collections.abc import Callable

from semicot_jax.model.decoder import Weights
from semicot_jax.training.step import State

# Each takes a student's own state and its peer's, and returns the weights that label its pool.
LABELERS: dict[str, Callable[[State, State], Weights]] = {
    "self": lambda own, peer: own.trained,
    "ema": lambda own, peer: own.target_params["ema"],
    "peer": lambda own, peer: peer.trained,
    "peer_ema": lambda own, peer: peer.target_params["ema"],
}
