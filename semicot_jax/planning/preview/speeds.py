"""Reads a benchmark's results, and turns tokens into seconds at the speeds that it measured."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from semicot_jax.errors import UserError
from semicot_jax.runtime import buckets


class Timing(NamedTuple):
    """One timing of the sampler. The speeds are in tokens per second, over all devices."""

    prefix_tokens: int
    num_chains: int
    decode: float
    prefill: float


@dataclasses.dataclass
class Speeds:
    """What a benchmark measured.

    Attributes:
        about: Its model, precision, hardware and length of chains.
        timings: Its timings of the sampler.
        trainings: The tokens per second of each kind of training that it timed.
        untimed: What the budget has needed so far, but the benchmark did not time.
    """

    about: Mapping[str, Any]
    timings: Sequence[Timing]
    trainings: Mapping[str, float]
    untimed: set[str] = dataclasses.field(default_factory=set)

    def sampling(self, prompts: float, chains: float, prefix: float, num_chains: int) -> float:
        """Returns the seconds for so many tokens, by the timing with the nearest prefix and K."""
        if not self.timings:
            self.untimed.add("sampling")
            return 0.0

        def distance(timing: Timing) -> tuple[float, float, float]:
            other_k = abs(math.log(timing.num_chains / num_chains))
            return other_k, abs(timing.prefix_tokens - prefix), -timing.decode

        timing = min(self.timings, key=distance)
        return prompts / timing.prefill + chains / timing.decode

    def training(self, tokens: float, has_lora: bool) -> float:
        """Returns the seconds that training on so many tokens takes."""
        if (kind := "lora" if has_lora else "full") not in self.trainings:
            self.untimed.add(f"{kind} training")
        return tokens / self.trainings.get(kind, math.inf)


def read_speeds(name: str) -> Speeds:
    """Reads the benchmark whose workdir or `results.json` is `name`."""
    buckets.connect(name)
    path = epath.Path(name).expanduser()
    path = path / "results.json" if path.is_dir() else path
    wanted = "Name the workdir or the results.json of a finished run of --config benchmark."
    if not path.exists():
        raise UserError(f"preview.benchmark: {path} does not exist. {wanted}")
    try:
        found = json.loads(path.read_bytes())["benchmark"]
        about = {key: found[key] for key in ("model", "dtype", "new_tokens")}
        about |= {key: found["hardware"][key] for key in ("device", "devices")}
        trainings = {each["kind"]: _speed(each["tokens_per_second"]) for each in found["training"]}
        return Speeds(about, [*map(_timing, found["sampling"])], trainings)
    except (ValueError, KeyError, TypeError, ZeroDivisionError):
        raise UserError(
            f"preview.benchmark: {path} holds no benchmark's speeds. {wanted}"
        ) from None


def _timing(row: Mapping[str, Any]) -> Timing:
    # Earlier releases did not count the prompts. Their prefill is then spread over the chains.
    decode, prefill = row["tokens_per_second"], math.inf
    if row.get("prompt_tokens") and row["prefill_seconds"]:
        decode = row["useful_tokens"] / row["decode_seconds"]
        prefill = _speed(row["prompt_tokens"] / row["prefill_seconds"])
    return Timing(
        prefix_tokens=int(row["prefix_tokens"]),
        num_chains=max(1, int(row["num_chains"])),
        decode=_speed(decode),
        prefill=prefill,
    )


def _speed(value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(value)
    return value
