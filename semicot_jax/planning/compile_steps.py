"""Compiles the job's steps for devices that are not here, beside what the plan expects of them."""

import dataclasses
from typing import Any

import numpy as np

from semicot_jax.model.decoder import Decoder
from semicot_jax.model.kernels import USES, Kernels, unsupported
from semicot_jax.planning import footprint, roofline
from semicot_jax.planning.compiled import measure
from semicot_jax.planning.programs import Program, demand, sampling_programs, training_program
from semicot_jax.runtime.progress import say
from semicot_jax.sampling import memory
from semicot_jax.settings import Settings
from semicot_jax.training.step import Trainer

Step = dict[str, Any]


def run(
    settings: Settings,
    decoder: Decoder,
    trainer: Trainer | None,
    rows: int,
    peaks: roofline.Roofline,
) -> dict[str, Step]:
    """Returns the figures of each step on one device. Decoding has a full batch and cache."""
    sampling, arch, split = settings.sampling, decoder.arch, decoder.mesh.shape["model"]
    shape = memory.largest_shape(decoder, demand(sampling, settings.plan), rows)
    parts, fused = memory.batch_bytes(decoder, shape), _with_kernels(decoder)
    weights = arch.matrix_weights * np.dtype(decoder.dtype).itemsize // split
    held, cache = footprint.weight_bytes(decoder), sum(parts.values()) - parts[memory.WORKING]

    def sampling_step(
        name: str, model: Decoder, use: str, needed: int, cache: int, work: int
    ) -> Step:
        program = sampling_programs(model, shape, sampling.truncates)[use]
        return _step(name, program, model, use, needed + cache, held + cache, work)

    # Prefill computes no logits, and so does not read the output table.
    layers = weights - arch.vocab_size * arch.width * np.dtype(decoder.dtype).itemsize // split
    prefix, work = memory.token_bytes(decoder) * shape.prefix, memory.prefill_bytes(decoder, shape)
    steps = {"prefill": sampling_step("prefill", fused, "prefill", layers, prefix, work)}
    contexts = np.full(shape.rows, shape.prefix + settings.plan.question_tokens)
    flops = roofline.attention_flops(arch, contexts + sampling.max_new_tokens)
    flops += 2 * arch.matrix_weights * shape.rows
    for name, model in (("decode", fused), ("decode_plain", decoder)):
        work = memory.decode_bytes(model, shape, sampling.truncates)
        step = steps[name] = sampling_step(name, model, "decode", weights, cache, work)
        step["kernels_per_layer"] = step["kernels"] / arch.num_layers
        step["estimated_seconds"] = peaks.seconds(flops / split, step["bytes_touched"])
    if trainer:
        trainer = dataclasses.replace(trainer, decoder=_with_kernels(trainer.decoder))
        program, planned = training_program(trainer), footprint.training_bytes(trainer)
        state, work = footprint.bytes_per_device(program.arguments), planned[memory.WORKING]
        work += planned["gradients"]
        steps["train"] = _step("train", program, trainer.decoder, "training", state, state, work)
    return steps


def _refusal(decoder: Decoder, use: str) -> str:
    device = decoder.mesh.devices.flat[0]
    return unsupported(use, decoder.arch, decoder.dtype, decoder.platform, device, interpret=False)


def _with_kernels(decoder: Decoder) -> Decoder:
    """Switches on every kernel that a run would try on these devices."""
    uses = [use for use in USES if not _refusal(decoder, use)]
    return dataclasses.replace(decoder, kernels=Kernels(compile_only=True).using(*uses))


def _step(
    name: str, program: Program, decoder: Decoder, use: str, needed: int, held: int, work: int
) -> Step:
    say(f"Compiling {name}")
    return {
        "attention": "fused" if getattr(decoder.kernels, use) else "plain",
        "no_kernel": _refusal(decoder, use) or None,
        **measure(program.trace(), decoder.platform.name, loop_body=use == "decode"),
        "bytes_needed": needed,
        "planned_temporary_bytes": work,
        "planned_bytes": held + work,
    }
