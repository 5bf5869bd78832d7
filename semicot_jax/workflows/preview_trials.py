"""Gives the preview each trial's settings, far faster than a sweep needs to."""

import dataclasses
import functools
from collections.abc import Callable

from ml_collections import ConfigDict, FieldReference

from semicot_jax.config import changed, freeze, overridden
from semicot_jax.model.recorded_prompt import with_recorded_prompt
from semicot_jax.settings import Settings
from semicot_jax.workflows.trials import Trial, trials

_MOST_SEEDS = 3  # seeds share nothing, and differ only in their splits
# A trial's other values of these can be swapped in, since no further field follows from them.
_PLAIN = ("gate.", "train.", "sampling.")


@dataclasses.dataclass(frozen=True, eq=False)
class Planned:
    """A job, or one trial of a sweep.

    Attributes:
        number: Its place in the sweep.
        name: The trial's name, or None if there is no sweep.
        settings: Returns its settings, or raises a `UserError` if they contradict each other.
        weight: The number of trials that it stands for. It is 0 if another seed stands for it.
    """

    number: int
    name: str | None
    settings: Callable[[], Settings]
    weight: float = 1


def planned_trials(config: ConfigDict) -> list[Planned]:
    """Returns the job or the trials that the config would run, with the largest K first."""
    config = overridden(config, {"workflow": "job"})
    if not (settings := freeze(config)).sweep:
        return [Planned(0, None, functools.partial(with_recorded_prompt, settings))]
    every, index = trials(config), settings.sweep.index
    every = every if index is None else [every[index]]
    seeds = [*dict.fromkeys(trial.seed for trial in every)]
    weights = dict.fromkeys(seeds[:_MOST_SEEDS], max(1, len(seeds) / _MOST_SEEDS))
    settings_of = Trial.settings if _has_references(config) else _from_neighbor()
    found = [
        Planned(
            number=number,
            name=trial.name,
            settings=functools.partial(settings_of, trial),
            weight=weights.get(trial.seed, 0),
        )
        for number, trial in enumerate(every)
    ]
    return sorted(found, key=lambda each: -every[each.number].point.get("sampling.num_chains", 0))


def _from_neighbor() -> Callable[[Trial], Settings]:
    """Returns a function that derives a trial's settings from another's, and copies no config."""
    known: dict[tuple[object, ...], Settings] = {}

    def settings_of(trial: Trial) -> Settings:
        plain = {
            name: value
            for name, value in trial.point.items()
            if name.startswith(_PLAIN) and name != "sampling.early_stop"
        }
        key = trial.seed, *(value for name, value in trial.point.items() if name not in plain)
        if key not in known:
            known[key] = trial.settings()
        return changed(known[key], plain)

    return settings_of


def _has_references(config: ConfigDict) -> bool:
    """Returns whether any field is computed from another, with `get_ref`."""
    values = config.values(preserve_field_references=True)
    return any(
        isinstance(value, FieldReference)
        or (isinstance(value, ConfigDict) and _has_references(value))
        for value in values
    )
