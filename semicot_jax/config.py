"""Loads a config as an ml-collections ConfigDict, applies overrides, and freezes it as `Settings`.

Overrides are applied to the ConfigDict, so a field that was computed with `get_ref` follows them.
"""

import contextvars
import copy
import dataclasses
import operator
import os
import runpy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from semicot_jax import fields
from semicot_jax.errors import UserError
from semicot_jax.settings import PLANNED_STEPS, Grid, Settings

_AXIS = "sweep.grid."

# When a default changes, its first value goes here, by dotted name. So does, for a new field whose
# default changes the job, the value that keeps the job as it was. Stored workdirs use these.
_FIRST_DEFAULTS: dict[str, Any] = {
    "gate.top_share": 1.0,
    "demonstrations.rationalize": False,
    "demonstrations.cover_classes": False,
    "model.thinking": "legacy",
    "from_model": (),
    "model.name": "Qwen/Qwen2.5-7B-Instruct",
    "gate.fallback_entropy": 0.0,
    "train.steps": 200,
    "train.learning_rate": 2e-4,
    "train.share_tokens": False,
}
# These are None in `Settings`, and follow the data. A config has a number for them instead, so that
# it can compute other fields from them. They then keep that number.
_FROM_DATA = {"train.steps": PLANNED_STEPS, "train.learning_rate": 2e-4}
_defaults: contextvars.ContextVar[Mapping[str, Any]] = contextvars.ContextVar("defaults")


class _Unset(type):
    """The kind of type that a config's default has, if its field may follow the model or the data.

    It computes like a plain value, and any assignment replaces it, so that even an equal value
    counts as set. ml-collections checks a new value against the old one's type, which must pass.
    """

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, str if issubclass(cls, str) else int | float)


class _UnsetInt(int, metaclass=_Unset): ...


class _UnsetFloat(float, metaclass=_Unset): ...


class _UnsetText(str, metaclass=_Unset): ...


_UNSET = {int: _UnsetInt, float: _UnsetFloat, str: _UnsetText}


def default_config() -> ConfigDict:
    """Returns a config with every field at its default, for a config file to change.

    Example:
        def get_config():
            config = default_config()
            config.train.checkpoint_every = config.train.get_ref("steps") // 4
            return config
    """
    settings = Settings()
    for name, value in _placeholders().items():
        settings = _replace(settings, name.split("."), _UNSET[type(value)](value))
    config = ConfigDict(dataclasses.asdict(settings), type_safe=False)
    recorded = _defaults.get({}).items()
    return overridden(config, {n: v for n, v in recorded if v is not None or n not in _FROM_DATA})


def _placeholders() -> dict[str, Any]:
    """Returns what a config holds for each field that follows the model or the data until set."""
    return values_of(Settings(), Settings.from_model) | _FROM_DATA


def first_defaults() -> dict[str, Any]:
    """Returns, by dotted name, each field's value in a workdir that does not record its default."""
    return dict(flatten(dataclasses.asdict(Settings()))) | _FIRST_DEFAULTS


def changed_defaults() -> dict[str, Any]:
    """Returns today's value of each default that has changed, which a new workdir records."""
    today = dict(flatten(dataclasses.asdict(Settings())))
    return {name: today[name] for name in _FIRST_DEFAULTS}


def load_with_defaults(
    name: str, overrides: Mapping[str, Any], recorded: Mapping[str, Any]
) -> ConfigDict:
    """Loads a config as `load` does, but with the defaults of a workdir that has recorded these."""
    token = _defaults.set({**_FIRST_DEFAULTS, **recorded})
    try:
        return load(name, overrides)
    finally:
        _defaults.reset(token)


def shipped_configs() -> dict[str, Path]:
    """Returns the file of each config that comes with the package, by its name."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    paths = [*sorted(folder.glob("[!_]*.py")), *sorted(folder.glob("[!_]*/[!_]*.py"))]
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def load(name: str, overrides: Mapping[str, Any] = {}) -> ConfigDict:
    """Runs a config file and applies overrides to the ConfigDict that it returns.

    Args:
        name: A file or the name of a shipped config. `NAME:ARG` calls its `get_config("ARG")`.
        overrides: Values by dotted name, as Python values or as a command line's text. The name
            `sweep.grid.FIELD` sweeps a field, and a plain value takes it out of the sweep.
    """
    file, *argument = [name] if os.path.isfile(name) else name.split(":", 1)
    path, config = shipped_configs().get(file, Path(file)), default_config()
    if not os.path.isfile(path):
        names = ", ".join(shipped_configs())
        raise UserError(f"--config {name}: no such file. Give a config file or one of: {names}.")
    try:
        config.update(runpy.run_path(str(path))["get_config"](*argument))
        grid = dict(config.sweep.grid)
    except Exception as error:
        raise UserError(
            f"{path}: {error!r}. A config file defines get_config(), which returns a ConfigDict. "
            "--config FILE:ARG calls get_config(ARG)."
        ) from error
    values: dict[str, Any] = {}
    for key, value in overrides.items():
        if key.startswith(_AXIS):
            grid[key.removeprefix(_AXIS)] = value
        elif key == "sweep.grid":
            raise UserError(f"Give each field of the grid as --config.{_AXIS}FIELD=A,B.")
        else:
            values |= {key: value} | ({"sweep.seeds": ()} if key == "seed" else {})
            grid.pop(key, None)
    config.sweep.grid = _axes(grid)
    return overridden(config, values)


def overridden(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy of `config` with these values, which are given by dotted name."""
    config = copy.deepcopy(config)
    config.update_from_flattened_dict({name: fields.parse(name, values[name]) for name in values})
    return config


def freeze(config: ConfigDict) -> Settings:
    """Computes the config's references, checks every field, and returns the frozen settings."""
    try:
        values = dict(flatten(config.to_dict()))
    except Exception as error:
        raise UserError(
            f"A placeholder or get_ref in the config has no value: {error!r}."
        ) from None
    # A field that another is computed from is held as a reference, so it too keeps its value.
    held = dict(flatten(config.to_dict(preserve_field_references=True)))
    for name, default in _placeholders().items():
        if isinstance(type(held[name]), _Unset) and held[name] == default:
            del values[name]
    return changed(_replace(Settings(), ["sweep", "grid"], values.pop("sweep.grid")), values)


def load_settings(name: str, overrides: Mapping[str, Any] = {}) -> Settings:
    """Loads a config and freezes it. The arguments are those of `load`."""
    return freeze(load(name, overrides))


def changed(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """Returns `settings` with these values by dotted name, checked alone and together.

    The fields then count as set, so they leave `from_model`.
    """
    for name, raw in values.items():
        settings = _replace(settings, name.split("."), fields.parse(name, raw))
    unset = tuple(name for name in settings.from_model if name not in values)
    settings = dataclasses.replace(settings, from_model=unset)
    if not settings.sweep:  # a sweep's trials are checked one by one
        _check_together(settings)
    return settings


def values_of(settings: Settings, names: Iterable[str]) -> dict[str, Any]:
    """Returns the values of the fields that have these dotted names."""
    return {name: operator.attrgetter(name)(settings) for name in names}


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of nested dicts with its dotted name."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _axes(grid: Mapping[str, Any]) -> Grid:
    """Checks a sweep's grid and removes repeated values. A field with no value leaves the grid."""
    axes = []
    for name, raw in grid.items():
        fields.find(name)
        if name in ("workflow", "seed") or name.startswith("sweep."):
            raise UserError(f"The grid cannot vary {name}. Seeds go in sweep.seeds.")
        if values := tuple(dict.fromkeys(fields.parse(name, item) for item in fields.items(raw))):
            axes.append((name, values))
    return tuple(axes)


def _check_together(settings: Settings) -> None:
    """Refuses values that are valid one by one, but contradict each other."""
    train, gate, data = settings.train, settings.gate, settings.data
    method, entailment = train.method_config(train.method), gate.clustering == "entailment"
    conflicts = {
        "train.checkpoint_every is 0, but must be above 0.": (
            train.trains and not train.checkpoint_every
        ),
        "train.rounds is above train.steps, but each round needs a step.": (
            train.steps and train.steps < method.rounds
        ),
        "train.first_labeler=nobody needs train.rounds of 2 or more.": (
            train.first_labeler == "nobody" and train.trains and method.rounds == 1
        ),
        f"train.labeler={method.labeler} needs a train.ema_horizon above 0.": (
            method.labeler.endswith("ema") and not method.ema_horizon
        ),
        "Two students share train.batch_size, which must be 4 or more.": (
            method.students > 1 and train.batch_size < 4
        ),
        "gate.clustering=entailment is for data.answer_type=text.": (
            entailment and data.answer_type != "text" and ":" not in data.answer_type
        ),
        "gate.clustering=entailment needs a model: use --config custom with data.chains.": (
            entailment and settings.workflow == "select"
        ),
        "sampling.early_stop counts equal votes for equal answers, so it must be auto or off "
        "with this gate.signal or gate.clustering.": (
            not gate.counts_votes and settings.sampling.early_stop not in ("auto", "off")
        ),
        "model.thinking is off, but task.answer_format asks for a thought in <think> tags.": (
            settings.model.thinking == "off" and "<think>" in settings.task.answer_format
        ),
        "sweep.index needs a sweep.grid or sweep.seeds.": settings.sweep.index is not None,
    }
    for message, found in conflicts.items():
        if found:
            raise UserError(message)


def _replace(section: Any, path: Sequence[str], value: Any) -> Any:
    if len(path) > 1:
        value = _replace(getattr(section, path[0]), path[1:], value)
    return dataclasses.replace(section, **{path[0]: value})
