"""The gates that `train.gate` can name: (decisions, context) → what a student learns from."""

from semicot_jax.workflows.methods.confidence import (
    confident,
    curriculum,
    debiased,
    entropy,
    gold,
    majority,
    thinned,
)
from semicot_jax.workflows.methods.contrast import (
    any_chain,
    certain,
    graph,
    majority_reward,
    preference,
    share_reward,
    two_tasks,
)

__all__ = [
    "any_chain",
    "certain",
    "confident",
    "curriculum",
    "debiased",
    "entropy",
    "gold",
    "graph",
    "majority",
    "majority_reward",
    "preference",
    "share_reward",
    "thinned",
    "two_tasks",
]
