"""The door: config files and overrides in, checked and frozen `Settings` out."""

import dataclasses
import difflib
import math
import runpy
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ml_collections import ConfigDict

from semicot_jax import presets
from semicot_jax.errors import UserError
from semicot_jax.settings import Grid, Settings

_KINDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
_AXIS = "sweep.grid."


def default_config() -> ConfigDict:
    """Every field at its default: where a config file's `get_config` starts."""
    return ConfigDict(dataclasses.asdict(Settings()), type_safe=False)


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    paths = [*sorted(folder.glob("[!_]*.py")), *sorted(folder.glob("sweeps/[!_]*.py"))]
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def load_settings(name: str, overrides: Mapping[str, Any] = {}) -> Settings:
    """Runs a config file, or the shipped one of that name, and changes fields by dotted name."""
    path = shipped_configs().get(name, Path(name))
    if not path.is_file():
        names = ", ".join(shipped_configs())
        raise UserError(f"--config {name}: no such file. Give a config file or one of: {names}.")
    try:
        config = runpy.run_path(str(path))["get_config"]()
        values = dict(_flatten(config.to_dict()))
        grid = dict(values.pop("sweep.grid", ()))
    except Exception as error:
        raise UserError(
            f"{path}: {error!r}. A config file defines get_config(), which returns a ConfigDict."
        ) from error
    for key, value in overrides.items():
        if key.startswith(_AXIS):
            grid[key.removeprefix(_AXIS)] = value
        elif key == "sweep.grid":
            raise UserError(f"Give each field of the grid as --config.{_AXIS}FIELD=A,B.")
        else:  # a value that the user gives is no longer swept
            values |= {key: value} | ({"sweep.seeds": ()} if key == "seed" else {})
            grid.pop(key, None)
    settings = _replace(Settings(), ["sweep", "grid"], _axes(grid))
    return changed(settings, values)


def fields(section: Any = Settings, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field]]:
    """Every leaf field under its dotted name."""
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


_FIELDS = dict(fields())


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def changed(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """`settings` with these values, by dotted name, checked alone and together."""
    for name, raw in values.items():
        settings = _replace(settings, name.split("."), _value(name, raw))
    if not settings.sweep:  # a sweep's trials are checked one by one
        _check_together(settings)
    return settings


def _field(name: str) -> dataclasses.Field:
    if name not in _FIELDS:
        near = difflib.get_close_matches(name, _FIELDS, n=1)
        hint = f"Did you mean {near[0]}?" if near else "--fields lists them all."
        raise UserError(f"The config has no field {name}. {hint}")
    return _FIELDS[name]


def _value(name: str, raw: Any) -> Any:
    field = _field(name)
    try:
        value, rule = _convert(raw, field.type), field.metadata["rule"]
        if rule and value is not None and not rule[0](value):
            raise ValueError(rule[1])
    except ValueError as wanted:
        raise UserError(f"{name} is {raw!r}, but must be {wanted}.") from None
    return value


def _axes(grid: Mapping[str, Any]) -> Grid:
    """Each field with its different values. One without any leaves the grid."""
    axes = []
    for name, raw in grid.items():
        _field(name)
        if name in ("workflow", "seed") or name.startswith("sweep."):
            raise UserError(f"The grid cannot vary {name}. Seeds go in sweep.seeds.")
        if values := tuple(dict.fromkeys(_value(name, item) for item in _items(raw))):
            axes.append((name, values))
    return tuple(axes)


def _check_together(settings: Settings) -> None:
    train, gate, data = settings.train, settings.gate, settings.data
    method = presets.method(train.method, train)
    entailment = gate.clustering == "entailment"
    conflicts = {
        "train.rounds is above train.steps, but each round needs a step.": (
            0 < train.steps < method.rounds
        ),
        "train.first_labeler=nobody needs train.rounds of 2 or more.": (
            train.first_labeler == "nobody" and train.steps and method.rounds == 1
        ),
        f"{train.method} corrects for how often each class is predicted, but answers of type "
        f"{data.answer_type} share no classes. It needs data.answer_type choice or yes_no.": (
            method.gate == "debiased" and data.answer_type not in ("choice", "yes_no")
        ),
        f"train.labeler={method.labeler} needs a train.ema_horizon above 0.": (
            method.labeler.endswith("ema") and not method.ema_horizon
        ),
        "Two students share train.batch_size, which must be 4 or more.": (
            method.students > 1 and train.batch_size < 4
        ),
        "train.gate=gold would train the exported student on gold. Use train.controls=gold.": (
            method.gate == "gold"
        ),
        "gate.clustering=entailment is for data.answer_type=text.": (
            entailment and data.answer_type != "text"
        ),
        "gate.clustering=entailment needs a model: use --config custom with data.chains.": (
            entailment and settings.workflow == "select"
        ),
        "sampling.early_stop counts equal votes for equal answers, so it must be auto or off "
        "with this gate.signal or gate.clustering.": (
            not gate.counts_votes and settings.sampling.early_stop not in ("auto", "off")
        ),
        "sweep.index needs a sweep.grid or sweep.seeds.": settings.sweep.index is not None,
    }
    for message, found in conflicts.items():
        if found:
            raise UserError(message)


def _items(raw: Any) -> list[Any]:
    """Of a list, or of one as typed on a command line."""
    if isinstance(raw, list | tuple):
        return list(raw)
    return [word for item in str(raw).strip("()[]").split(",") if (word := item.strip(" '\""))]


def _replace(section: Any, path: Sequence[str], value: Any) -> Any:
    if len(path) > 1:
        value = _replace(getattr(section, path[0]), path[1:], value)
    return dataclasses.replace(section, **{path[0]: value})


def _convert(raw: Any, kind: Any) -> Any:
    """`raw`, typed or as typed on a command line, as `kind`. The ValueError says what is wanted."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if str(raw).lower() == "none" else _convert(raw, args[0])
    if origin is Literal:
        if raw not in args:
            raise ValueError("one of " + ", ".join(args))
        return raw
    if origin is tuple:
        values = [_convert(item, args[0]) for item in _items(raw)]
        return tuple(values if args[0] is int else dict.fromkeys(values))
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[str(raw).lower()]
        value = kind(str(raw))
        if raw is None or (kind is float and not math.isfinite(value)):
            raise ValueError
    except (KeyError, ValueError):
        raise ValueError(_KINDS[kind]) from None
    return value
