"""Chooses between the fused and the plain attention, and keeps that choice for later runs.

The two round differently, so a choice that followed each run's timing could change a seed's chains.
It is stored in the workdir, and in `compilation_cache` for other workdirs on the same machine.
"""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import jax
from etils import epath

import semicot_jax
from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.kernels import Kernels
from semicot_jax.runtime import hosts, platforms
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.tuning.trials import Trial, on_one_device, try_kernel
from semicot_jax.workdir.files import write_json
from semicot_jax.workdir.workdir import Workdir

SAMPLING, TRAINING = ("decode", "prefill"), ("training",)

_FILE = "kernels.json"
_KEYS = (*(field.name for field in dataclasses.fields(Trial)), "case")
_INTERPRETED = {"interpret_gpu": platforms.GPU, "interpret_tpu": platforms.TPU}

Row = dict[str, Any]  # the fields of a `Trial`, and under "case" what it was tried for


def with_kernels(
    decoder: Decoder, settings: Settings, workdir: Workdir | None, uses: Sequence[str]
) -> Decoder:
    """Returns `decoder` with the kernels switched on that match the plain path and are faster.

    All hosts must call it together, and all get the same answer.

    Args:
        workdir: where the choice is recorded and looked up first, if there is one.
        uses: `SAMPLING` or `TRAINING`.
    """
    mode = settings.model.kernels
    if platform := _INTERPRETED.get(mode):
        if decoder.mesh.devices.flat[0].platform != "cpu":
            raise UserError(f"model.kernels={mode} is a check for CPUs. Use auto or off here.")
        if platform == platforms.GPU and decoder.mesh.size > 1:
            raise UserError(f"model.kernels={mode} needs a single device, as its interpreter does.")
        decoder = dataclasses.replace(decoder, platform=platform, kernels=Kernels(interpret=True))
    cache = settings.compilation_cache and epath.Path(settings.compilation_cache).expanduser()
    device = on_one_device(decoder)
    folder = workdir.cache if workdir else None
    # A sweep's trials all get the same kernels.
    with workdir.reserve("kernels") if workdir else contextlib.nullcontext():
        chosen = [use for use in uses if _choose(device, use, mode, folder, cache or None)]
    return dataclasses.replace(decoder, kernels=decoder.kernels.using(*chosen))


def recorded(folder: epath.Path | None) -> list[Row]:
    """Returns the choices that are stored in a workdir or in a cache folder."""
    if folder is None or not (path := folder / _FILE).exists():
        return []
    try:
        return [{key: row[key] for key in _KEYS} for row in json.loads(path.read_text())]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Delete it, and the kernels are tried again.") from None


def _choose(
    decoder: Decoder, use: str, mode: str, workdir: epath.Path | None, cache: epath.Path | None
) -> bool:
    name, case = f"{decoder.platform.name} {use}", _case(decoder, mode)
    tried = mode != "off" and decoder.platform != platforms.CPU
    if not hosts.is_leader():  # host 0 alone keeps the records, and decides by its timing
        workdir = cache = None
    timed = _timed(workdir, name, case) or (_timed(cache, name, case) if tried else None)
    if tried and not timed:
        say(f"Trying the {name} kernel. If that hangs or crashes, set model.kernels=off.")
    # Only the timing is taken on trust. Each process sees the kernel match before it uses it.
    off = Trial(name, "unsupported", False, "The config sets model.kernels=off.")
    trial = off if mode == "off" else try_kernel(decoder, use)
    if hosts.total(trial.status != "matched")[0] and trial.status == "matched":
        trial = Trial(name, "failed", False, "The kernel did not match on another host.")
    row = (
        timed if timed and trial.status == "matched" else dataclasses.asdict(trial) | {"case": case}
    )
    if tried and (trial.status == "failed" or row not in recorded(workdir)):
        say(f"Attention for {use} is {'fused' if row['used'] else 'plain'}. {row['reason']}")
    _store(workdir, row)
    if row["plain_seconds"] and not _timed(cache, name, case):
        with contextlib.suppress(OSError):  # JAX too goes on without a cache that is read-only
            _store(cache, row)
    return bool(hosts.total(bool(row["used"]) and hosts.is_leader())[0])


def _case(decoder: Decoder, mode: str) -> dict[str, Any]:
    arch = decoder.arch
    return {
        "model.kernels": mode,
        "device": decoder.mesh.devices.flat[0].device_kind,
        "jax": jax.__version__,
        "semicot_jax": semicot_jax.__version__,
        "dtype": decoder.dtype,
        "heads": arch.num_heads,
        "kv_heads": arch.num_kv_heads,
        "head_size": arch.head_size,
        "score_cap": arch.score_cap,
    }


def _identity(row: Row) -> tuple[Any, ...]:
    """A failure is recorded beside an earlier timing, which holds again once the kernel matches."""
    return row["kernel"], row["case"], row["status"]


def _timed(folder: epath.Path | None, kernel: str, case: dict[str, Any]) -> Row | None:
    same = (row for row in recorded(folder) if _identity(row) == (kernel, case, "matched"))
    return next(same, None)


def _store(folder: epath.Path | None, row: Row) -> None:
    """Puts `row` last, so that the last row for a kernel is what the latest run did."""
    if folder is None:
        return
    rows = recorded(folder)
    if [each for each in rows if each["kernel"] == row["kernel"]][-1:] != [row]:
        write_json(folder / _FILE, [*(x for x in rows if _identity(x) != _identity(row)), row])
