"""From a method's names to its functions: ours, or a user's `MODULE:FUNCTION`."""

import functools
import inspect
import pkgutil
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from semicot_jax import presets
from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Decoder
from semicot_jax.records import Question
from semicot_jax.settings import Train
from semicot_jax.training import losses
from semicot_jax.training.passes import Loss
from semicot_jax.training.step import Trainer
from semicot_jax.workflows.methods import gates, schedules, views
from semicot_jax.workflows.methods.lessons import Context, Gated
from semicot_jax.workflows.steps.gating import Decision

_HOMES = {"gate": gates, "view": views, "loss": losses, "schedule": schedules}
# Gates whose losing chains only these losses can tell from the winning ones.
_PAIRED = {
    "preference": {"preference", "policy_gradient", "unlikelihood"},
    "majority_reward": {"policy_gradient", "unlikelihood"},
    "share_reward": {"policy_gradient", "unlikelihood"},
    "certain": {"unlikelihood"},
    "graph": {"affinity"},
}
_VALUES = {  # and losses that mean nothing without these gates' values
    "preference": {"preference"},
    "policy_gradient": {"preference", "majority_reward", "share_reward"},
    "three_grains": {"any_chain"},
    "affinity": {"graph"},
    "margin": {"debiased"},
}


class Parts(NamedTuple):
    gate: Callable[[Iterable[Decision], Context], Gated]
    view: Callable[[Question, Sequence[Question], random.Random], views.Seen]
    loss: Loss
    schedule: Callable[[float], float]


@functools.cache
def parts(method: presets.Method) -> Parts:
    gate, view, loss, schedule = (_find(part, getattr(method, part)) for part in _HOMES)
    if ":" not in method.gate + method.loss:
        if method.loss not in (fitting := _PAIRED.get(method.gate, {method.loss})):
            raise UserError(f"train.gate={method.gate} needs train.loss {_either(fitting)}.")
        if method.gate not in (fitting := _VALUES.get(method.loss, {method.gate})):
            raise UserError(f"train.loss={method.loss} needs train.gate {_either(fitting)}.")
    return Parts(gate, view, loss if isinstance(loss, Loss) else Loss(loss), schedule)


def trainer_for(name: str, decoder: Decoder, train: Train) -> Trainer:
    method = presets.method(name, train)
    return Trainer(decoder, train, method, parts(method).loss)


def factor(method: presets.Method, train: Train, step: int) -> float:
    """The schedule at a step. Each round is an equal share, so that stages end where rounds do."""
    round_ = ((step + 1) * method.rounds - 1) // train.steps
    first, end = (train.steps * r // method.rounds for r in (round_, round_ + 1))
    if method.labeler == "nobody" or (train.first_labeler == "nobody" and not round_):
        return 0.0
    return parts(method).schedule((round_ + (step - first + 0.5) / (end - first)) / method.rounds)


def users_code(method: presets.Method) -> list[str]:
    """The source of the user's modules, so that an edit trains anew."""
    names = (getattr(method, part) for part in _HOMES)
    return [inspect.getsource(sys.modules[name.partition(":")[0]]) for name in names if ":" in name]


def _find(part: str, name: str) -> Any:
    if ":" in name:
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"train.{part} is {name!r}: {error}. Its module must be importable from here."
            ) from error
    if name not in (known := _HOMES[part].__all__):
        raise UserError(
            f"train.{part} is {name!r}, but must be {_either(known)}, or MODULE:FUNCTION."
        )
    return getattr(_HOMES[part], name)


def _either(names: Iterable[str]) -> str:
    return " or ".join(sorted(names))
