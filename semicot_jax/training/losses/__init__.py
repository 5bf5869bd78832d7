"""The losses that `train.loss` can name. docs/methods.md has their formulas."""

from semicot_jax.training.losses.consistency import (
    adversarial,
    like_ema,
    like_itself,
    sharpened,
    three_grains,
)
from semicot_jax.training.losses.heads import auxiliary_heads, domain, follow_peer
from semicot_jax.training.losses.labels import (
    cross_entropy,
    learned_temperature,
    margin,
    unlikelihood,
)
from semicot_jax.training.losses.rivals import affinity, policy_gradient, preference

__all__ = [
    "adversarial",
    "affinity",
    "auxiliary_heads",
    "cross_entropy",
    "domain",
    "follow_peer",
    "learned_temperature",
    "like_ema",
    "like_itself",
    "margin",
    "policy_gradient",
    "preference",
    "sharpened",
    "three_grains",
    "unlikelihood",
]
