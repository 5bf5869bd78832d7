"""Bytes per device for sampling and training, from a model's config alone."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.sharding import AbstractMesh

from semicot_jax.model.architecture import from_config
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.source import read_config
from semicot_jax.runtime.mesh import AXES, mesh_shape
from semicot_jax.sampling.shapes import questions_at_once
from semicot_jax.settings import Plan, Sampling, Settings
from semicot_jax.training.losses import CHUNK
from semicot_jax.training.step import Trainer
from semicot_jax.workflows.programs import sampling_programs, training_program

_FLOAT32 = 4


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    devices, axes, train = (
        settings.plan.devices or jax.device_count(),
        settings.mesh,
        settings.train,
    )
    dtype = "bfloat16" if settings.model.dtype == "auto" else settings.model.dtype

    def decoder(name: str, revision: str, fsdp: int) -> Decoder:
        mesh: Any = AbstractMesh(mesh_shape(devices, axes.model, fsdp), AXES)
        return Decoder(from_config(read_config(name, revision).to_dict()), mesh, dtype)

    teacher = (settings.model.name, settings.model.revision)
    phases = {"sampling": sampling_bytes(decoder(*teacher, 1), settings)}
    if train.steps:
        student = (train.student, "main") if train.student else teacher
        training = training_bytes(Trainer(decoder(*student, axes.fsdp), train))
        phases["training"] = training
        phases["sampling with the student"] = {
            "training state": training["frozen weights"] + training["trained weights and Adam"],
            **sampling_bytes(decoder(*student, 1), settings),
        }
    for parts in phases.values():
        parts["total"] = sum(parts.values())
    return {"plan": {"devices": devices, "dtype": dtype, "bytes_per_device": phases}}


def bytes_per_device(tree: Any) -> int:
    return sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(tree)
    )


def _layer_bytes(decoder: Decoder, tokens: int, keys: int) -> int:
    """Working memory of one layer: float32 scores with their exponentials, and the MLP's."""
    arch = decoder.arch
    split = 3 * arch.num_heads * keys + 3 * arch.mlp_width
    return tokens * _FLOAT32 * (split // decoder.mesh.shape["model"] + 4 * arch.width)


def sampling_bytes(decoder: Decoder, settings: Settings) -> dict[str, int]:
    """For greedy decoding, whose batches hold the most questions, unless K chains need more."""
    greedy = dataclasses.replace(settings.sampling, num_chains=1)
    plans = [_batch_bytes(decoder, each, settings.plan) for each in (greedy, settings.sampling)]
    return max(plans, key=lambda parts: sum(parts.values()))


def _batch_bytes(decoder: Decoder, sampling: Sampling, plan: Plan) -> dict[str, int]:
    held = sampling_programs(decoder, sampling, plan)["decode"].arguments
    prefix, question = (held[name].positions.shape[-1] for name in ("prefix", "questions"))
    (_, rows, slots), questions = held["rows"].cached.shape, held["grid"].shape[1]
    logits = 4 * rows * decoder.arch.vocab_size * _FLOAT32
    return {
        "weights": bytes_per_device(held["weights"]),
        "prompt cache": bytes_per_device((held["prefix"], held["questions"])),
        "completion cache": bytes_per_device(held["completions"]),
        "working memory (estimate)": max(
            _layer_bytes(decoder, prefix, prefix),
            _layer_bytes(
                decoder, questions_at_once(questions, question) * question, prefix + question
            )
            + bytes_per_device(held["questions"]),  # reordered after the passes
            _layer_bytes(decoder, rows, prefix + question + slots) + logits,
        ),
    }


def training_bytes(trainer: Trainer) -> dict[str, int]:
    decoder, arch, held = trainer.decoder, trainer.decoder.arch, training_program(trainer).arguments
    _, rows, length = held["batch"].tokens.sharding.shard_shape(held["batch"].tokens.shape)
    tokens, model = rows * length, decoder.mesh.shape["model"]
    itemsize = np.dtype(decoder.dtype).itemsize
    layers = 2 if trainer.train.remat else arch.num_layers + 1  # forward and backward
    inputs = arch.num_layers * tokens * arch.width * itemsize
    # FSDP gathers the output table whole, and its gradient is as large.
    head = arch.vocab_size * (3 * rows * CHUNK * _FLOAT32 + 2 * arch.width * itemsize) // model
    return {
        "frozen weights": bytes_per_device(held["frozen"]),
        "trained weights and Adam": bytes_per_device(held["state"]),
        "gradients": 2 * bytes_per_device(held["state"].trained),  # the sum, and a microbatch's
        "working memory (estimate)": layers * _layer_bytes(decoder, tokens, length) + inputs + head,
    }
