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

from semicot_jax.errors import UserError
from semicot_jax.settings import Settings

_KINDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def default_config() -> ConfigDict:
    """Every field at its default: where a config file's `get_config` starts."""
    return ConfigDict(dataclasses.asdict(Settings()), type_safe=False)


def benchmark_config(name: str, answer_type: str) -> ConfigDict:
    """A published benchmark with eight labeled examples, and all its other questions."""
    config = default_config()
    config.data.source, config.data.answer_type, config.data.num_labeled = name, answer_type, 8
    return config


def pod_config() -> ConfigDict:
    """GSM8K at the scale of a pod, for any mesh."""
    config = benchmark_config("gsm8k", "number")
    config.data.num_labeled, config.data.num_validation = 64, 256
    config.sampling.num_chains, config.gate.max_entropy = 16, 0.3
    config.train.update(
        steps=400, rounds=2, batch_size=128, lora_rank=0, learning_rate=1e-5, microbatch_tokens=2048
    )
    return config


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def load_settings(name: str, overrides: Sequence[str] = ()) -> Settings:
    """Runs a config file, or the shipped one of that name, and applies `a.b=VALUE` overrides."""
    path = shipped_configs().get(name, Path(name))
    if not path.is_file():
        names = ", ".join(shipped_configs())
        raise UserError(f"--config {name}: no such file. Give a config file or one of: {names}.")
    try:
        config = runpy.run_path(str(path))["get_config"]()
        values = dict(_flatten(config.to_dict()))
    except Exception as error:
        raise UserError(
            f"{path}: {error!r}. A config file defines get_config(), which returns a ConfigDict."
        ) from error
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"--config.{key} has no value. Write --config.{key}=VALUE.")
        values[key] = value
    return _checked(values)


def fields(section: Any = Settings, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field]]:
    """Every leaf field under its dotted name."""
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _checked(values: Mapping[str, Any]) -> Settings:
    known = dict(fields())
    settings = Settings()
    for name, raw in values.items():
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {near[0]}?" if near else "--fields lists them all."
            raise UserError(f"The config has no field {name}. {hint}")
        try:
            value = _convert(raw, known[name].type)
            rule = known[name].metadata["rule"]
            if rule and value is not None and not rule[0](value):
                raise ValueError(rule[1])
        except ValueError as wanted:
            raise UserError(f"{name} is {raw!r}, but must be {wanted}.") from None
        settings = _replace(settings, name.split("."), value)
    if 0 < settings.train.steps < settings.train.rounds:
        raise UserError("train.rounds is above train.steps, but each round needs a step.")
    if settings.train.first_labeler == "nobody" and settings.train.rounds == 1:
        raise UserError("train.first_labeler=nobody needs train.rounds of 2 or more.")
    return settings


def _replace(section: Any, path: Sequence[str], value: Any) -> Any:
    if len(path) > 1:
        value = _replace(getattr(section, path[0]), path[1:], value)
    return dataclasses.replace(section, **{path[0]: value})


def _convert(raw: Any, kind: Any) -> Any:
    """`raw`, typed or as typed on a command line, as `kind`. The ValueError says what is wanted."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if str(raw).lower() == "none" else _convert(raw, args[0])
    if origin is Literal:
        if raw not in args:
            raise ValueError("one of " + ", ".join(args))
        return raw
    if origin is tuple:
        items = raw if isinstance(raw, list | tuple) else str(raw).strip("()[]").split(",")
        words = [str(item).strip(" '\"") for item in items]
        values = [_convert(word, args[0]) for word in words if word]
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
