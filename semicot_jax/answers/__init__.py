"""Builds prompts, and reads, compares and verifies the answers of chains. See docs/answers.md."""

from semicot_jax.answers.arithmetic.audit import arithmetic_ok
from semicot_jax.answers.built_in import TASKS
from semicot_jax.answers.extract import FOLLOW_UP, read_answer
from semicot_jax.answers.gold import read_gold
from semicot_jax.answers.parsing.scope import own_part
from semicot_jax.answers.task import Task
from semicot_jax.answers.units import unit_of

__all__ = [
    "FOLLOW_UP",
    "TASKS",
    "Task",
    "arithmetic_ok",
    "own_part",
    "read_answer",
    "read_gold",
    "unit_of",
]
