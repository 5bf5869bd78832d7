"""The parts that training methods are made of, and the types that a part of your own needs.

`presets.py` names each method's parts. docs/methods.md shows how to write one.
"""

from semicot_jax.consensus.decision import Decision
from semicot_jax.methods.pseudo_labels import Context, Filter, Group, PseudoLabels, one_per_group
from semicot_jax.records import TrainingExample

__all__ = [
    "Context",
    "Decision",
    "Filter",
    "Group",
    "PseudoLabels",
    "TrainingExample",
    "one_per_group",
]
