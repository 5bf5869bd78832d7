"""Bytes per device for sampling and training, from a model's config alone."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from etils import epath

from semicot_jax.model.architecture import from_config
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.loader import abstract_weights
from semicot_jax.model.source import read_config
from semicot_jax.runtime.mesh import abstract_mesh
from semicot_jax.runtime.platforms import PLATFORMS
from semicot_jax.sampling.memory import FLOAT32_BYTES, batch_bytes, largest_shape, layer_bytes
from semicot_jax.settings import Settings
from semicot_jax.training.logits import CHUNK
from semicot_jax.training.step import Trainer
from semicot_jax.workflows.methods.parts import trainer_for
from semicot_jax.workflows.programs import demand, training_program


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    axes, train = settings.mesh, settings.train
    devices = settings.plan.devices or jax.device_count()
    platform = PLATFORMS[settings.plan.platform]
    dtype = platform.dtype if settings.model.dtype == "auto" else settings.model.dtype

    def decoder(name: str, revision: str, fsdp: int) -> Decoder:
        mesh = abstract_mesh(devices, axes.model, fsdp)
        return Decoder(from_config(read_config(name, revision).to_dict()), mesh, dtype, platform)

    teacher = (settings.model.name, settings.model.revision)
    phases = {"sampling": sampling_bytes(decoder(*teacher, 1), settings)}
    if train.steps:
        student = (train.student, "main") if train.student else teacher
        training = training_bytes(trainer_for(train.method, decoder(*student, axes.fsdp), train))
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


def sampling_bytes(decoder: Decoder, settings: Settings) -> dict[str, int]:
    """For greedy decoding, whose batches hold the most questions, unless K chains need more."""
    rows = settings.sampling.batch_size or decoder.platform.most_rows
    greedy = dataclasses.replace(settings.sampling, num_chains=1)
    demands = [demand(sampling, settings.plan) for sampling in (greedy, settings.sampling)]
    batches = [batch_bytes(decoder, largest_shape(decoder, each, rows)) for each in demands]
    return {
        "weights": bytes_per_device(abstract_weights(decoder, decoder.dtype)),
        **max(batches, key=lambda parts: sum(parts.values())),
    }


def training_bytes(trainer: Trainer) -> dict[str, int]:
    decoder, arch, held = trainer.decoder, trainer.decoder.arch, training_program(trainer).arguments
    _, rows, length = held["batch"].tokens.sharding.shard_shape(held["batch"].tokens.shape)
    tokens, model = rows * length, decoder.mesh.shape["model"]
    itemsize = np.dtype(decoder.dtype).itemsize
    layers = 2 if trainer.train.remat else arch.num_layers + 1  # forward and backward
    inputs = arch.num_layers * tokens * arch.width * itemsize
    # FSDP gathers the output table whole, and its gradient is as large.
    head = arch.vocab_size * (3 * rows * CHUNK * FLOAT32_BYTES + 2 * arch.width * itemsize) // model
    return {
        "frozen weights": bytes_per_device(held["frozen"]),
        "trained weights and Adam": trainer.method.students * bytes_per_device(held["state"]),
        "gradients": 2 * bytes_per_device(held["state"].trained),  # the sum, and a microbatch's
        "working memory (estimate)": layers * layer_bytes(decoder, tokens, length) + inputs + head,
    }
