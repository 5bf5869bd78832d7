"""Text in, canonical answer out. docs/answers.md states the rules."""

from semicot_jax.answers.audit import arithmetic_ok
from semicot_jax.answers.comparing import cluster_ids, matches_gold, same_answer
from semicot_jax.answers.gold import read_gold
from semicot_jax.answers.reading import FOLLOW_UP, needs_follow_up, read_answer
from semicot_jax.answers.scope import own_part

__all__ = [
    "FOLLOW_UP",
    "arithmetic_ok",
    "cluster_ids",
    "matches_gold",
    "needs_follow_up",
    "own_part",
    "read_answer",
    "read_gold",
    "same_answer",
]
