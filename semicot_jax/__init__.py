"""Semi-supervised chain-of-thought learning in JAX. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question

if TYPE_CHECKING:
    from semicot_jax.answers import Task
    from semicot_jax.api import Model, Selection, gate, run

__version__ = "0.11.0"
__all__ = ["Chain", "Model", "Question", "Selection", "Task", "UserError", "gate", "run"]


def __getattr__(name: str) -> Any:
    """Imports the API when it is first used, so that `--help` does not wait for JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "answers" if name == "Task" else "api"  # workers import a user's task without JAX
    return getattr(importlib.import_module(f"semicot_jax.{module}"), name)
