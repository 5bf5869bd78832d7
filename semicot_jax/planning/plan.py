"""Estimates from a model's config whether a job fits its devices, and how fast it could be."""

import bisect
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from semicot_jax.errors import UserError
from semicot_jax.methods.method import Method
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.families import from_config
from semicot_jax.model.pretrained import read_config
from semicot_jax.planning import chips, compile_steps, long_rows, roofline
from semicot_jax.planning.footprint import Parts, fullest_batch, training_bytes, weight_bytes
from semicot_jax.planning.programs import demand, training_program
from semicot_jax.runtime.memory import free_bytes
from semicot_jax.runtime.mesh import abstract_mesh, make_mesh, num_replicas
from semicot_jax.runtime.platforms import PLATFORMS, compute_dtype
from semicot_jax.sampling.memory import WORKING, largest_shape, rows_that_fit
from semicot_jax.settings import Settings
from semicot_jax.training.step import Trainer

_USUAL_CHIPS = {"gpu": "h100", "tpu": "v6e"}
_MOST_ROWS = 2**16  # the search for the largest batch ends here

Phases = dict[str, Parts]


def make_plan(settings: Settings) -> dict[str, Any]:
    """Returns the `plan` entry of `results.json`: the memory per device, and a verdict."""
    axes, train, plan = settings.mesh, settings.train, settings.plan
    name, chip = _chip(settings)
    devices = plan.devices or jax.device_count()
    platform = PLATFORMS[chip.platform if chip else "cpu"]
    dtype = compute_dtype(settings.model, platform)
    absent = chips.absent_devices(plan.compile_for, devices) if plan.compile_for else None

    def decoder(name: str, revision: str, fsdp: int) -> Decoder:
        shape = axes.model, fsdp
        mesh = make_mesh(*shape, absent) if absent else abstract_mesh(devices, *shape)
        return Decoder(from_config(read_config(name, revision).to_dict()), mesh, dtype, platform)

    first = settings.model.name, settings.model.revision
    teacher, trainer = decoder(*first, 1), None
    samplers = {"sampling": (teacher, {"weights": weight_bytes(teacher)})}
    fixed: Phases = {}
    if train.trains:
        second = (train.student, "main") if train.student else first
        method, learner = Method.resolve(train.method, train), decoder(*second, axes.fsdp)
        trainer = long_rows.trainer_for(method, learner, train.max_length)
        parts = fixed["training"] = training_bytes(training_program(trainer))
        state = parts["frozen weights"] + parts["trained weights and Adam"]
        student = decoder(*second, 1)
        held = {"training state": state, "weights": weight_bytes(student)}
        samplers["sampling with the student"] = student, held

    usable = chip.usable_bytes if chip else free_bytes(make_mesh())

    def sampling(rows: int) -> Phases:
        return {
            phase: held | fullest_batch(model, settings, rows, usable - sum(held.values()))
            for phase, (model, held) in samplers.items()
        }

    work, free = demand(settings.sampling, plan), usable - weight_bytes(teacher)
    rows = settings.sampling.batch_size or rows_that_fit(teacher, work, free)
    shape = largest_shape(teacher, work, rows, free)
    phases = {"sampling": {}, **fixed, **sampling(rows)}
    found: dict[str, Any] = {
        "devices": devices,
        "chip": name,
        "dtype": dtype,
        "batch_size": rows,
        "tokens_per_row": min(shape.tokens_per_row(platform.page), work.longest_chain),
        "bytes_per_device": {k: v | {"total": sum(v.values())} for k, v in phases.items()},
        "usable_bytes": usable,
    }
    if chip and plan.compile_for:
        found["compiled"] = compile_steps.run(settings, teacher, trainer, shape, chip.peaks)
    found |= _verdict(found, sampling, settings, trainer)
    if chip:
        length = min(settings.sampling.max_new_tokens // 2, found["tokens_per_row"])
        rows = min(rows, found["largest_batch"])
        found["estimate"] = _best_speed(settings, teacher, rows, length, chip)
    return found


def _chip(settings: Settings) -> tuple[str | None, chips.Chip | None]:
    plan = settings.plan
    if plan.compile_for and plan.chip not in (None, plan.compile_for):
        raise UserError(f"plan.chip is {plan.chip}, but plan.compile_for is {plan.compile_for}.")
    name = plan.compile_for or plan.chip or _USUAL_CHIPS.get(plan.platform)
    return name, chips.CHIPS[name] if name else None


def _verdict(
    plan: dict[str, Any],
    sampling: Callable[[int], Phases],
    settings: Settings,
    trainer: Trainer | None,
) -> dict[str, Any]:
    """Returns the largest batch and whether the job fits. Compiled sizes replace the estimates."""
    usable, phases, compiled = plan["usable_bytes"], plan["bytes_per_device"], plan.get("compiled")
    training, error = phases.get("training", {}).get("total", 0), 0.0
    if compiled:
        steps = [step for name, step in compiled.items() if name != "train"]
        largest = max(step["temporary_bytes"] for step in steps)
        error = largest / max(step["planned_temporary_bytes"] for step in steps) - 1
        if step := compiled.get("train"):
            training += step["temporary_bytes"] - step["planned_temporary_bytes"]

    def needed(rows: int) -> float:
        return max(sum(each.values()) + error * each[WORKING] for each in sampling(rows).values())

    most = bisect.bisect_right(range(1, _MOST_ROWS + 1), usable, key=needed)
    asked, faults = settings.sampling.batch_size, []
    if not most:
        faults.append(
            f"Sampling needs {needed(1) / 2**30:.1f} GiB even for one chain: raise mesh.model, or "
            "use more devices."
        )
    elif asked and asked > most:
        faults.append(f"Lower sampling.batch_size from {asked} to {most} or less.")
    if trainer and training > usable:
        train, unplanned = settings.train, training - phases["training"]["total"]
        method = Method.resolve(train.method, train)
        remedy = long_rows.remedy(method, trainer.decoder, train.max_length, usable - unplanned)
        faults.append(f"Training needs {training / 2**30:.1f} GiB: {remedy}.")
    room = f"the {usable / 2**30:.1f} GiB that JAX can use on each {plan['chip'] or 'CPU device'}"
    verdict = f"The job {'does not fit' if faults else 'fits'} {room}."
    return {"largest_batch": most, "fits": not faults, "verdict": " ".join([verdict, *faults])}


def _best_speed(
    settings: Settings, decoder: Decoder, rows: int, length: int, chip: chips.Chip
) -> dict[str, Any] | None:
    """Estimates a decode step at the chip's published peaks, with chains of `length` tokens."""
    if not rows:
        return None
    plan, chains = settings.plan, min(rows, settings.sampling.num_chains)
    questions, split = [plan.question_tokens] * (rows // chains), decoder.mesh.shape["model"]
    size = np.dtype(decoder.dtype).itemsize
    work = roofline.decode_work(decoder.arch, size, plan.prefix_tokens, questions, chains, length)
    seconds = chip.peaks.seconds(*work) / split
    return {
        "measured": False,
        "peaks": dataclasses.asdict(chip.peaks),
        "batch_size": len(questions) * chains,
        "decode_step_seconds": seconds,
        "tokens_per_second": num_replicas(decoder.mesh) * len(questions) * chains / seconds,
    }
