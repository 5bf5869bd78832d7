"""Times our training step, on full rows of random tokens that all count in the loss."""

import statistics
import time

import jax
import numpy as np

from semicot_jax.benchmark.baselines import Training
from semicot_jax.benchmark.checklist import Metrics
from semicot_jax.benchmark.clock import compilations
from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Weights
from semicot_jax.planning.roofline import Roofline, training_flops
from semicot_jax.runtime.memory import watch_peak
from semicot_jax.runtime.mesh import BATCH, num_replicas, put
from semicot_jax.training.batches import Microbatches
from semicot_jax.training.step import Trainer, start, train_step


def time_steps(trainer: Trainer, weights: Weights, work: Training, rates: Roofline) -> Metrics:
    """Times steps with `work.rows` rows per replica, after one untimed step that compiles."""
    arch, mesh, length = trainer.decoder.arch, trainer.decoder.mesh, work.length
    shape = (1, work.rows * num_replicas(mesh), length)
    tokens, targets = np.random.default_rng(0).integers(0, arch.vocab_size, (2, *shape), "i4")
    positions = np.broadcast_to(np.arange(length, dtype=np.int32), shape)
    learned = np.full(shape, 1 / tokens.size, np.float32)
    batch = Microbatches(tokens, targets, positions, np.ones_like(tokens), learned)
    inputs = put(batch, mesh, None, BATCH), *put((np.int32(1), np.zeros(2, np.uint32)), mesh)
    seconds = []
    with compilations() as compiled, watch_peak() as peak_bytes:
        frozen, (state,) = start(trainer, weights, 0)
        for _ in range(1 + work.repeats):
            started = time.perf_counter()
            state, metrics = jax.block_until_ready(train_step(trainer, frozen, state, *inputs, {}))
            seconds.append(time.perf_counter() - started)
    if not np.isfinite(metrics["loss"]):
        raise UserError("The timed training steps gave a loss that is not finite. Check the dtype.")
    rate = tokens.size / statistics.median(seconds[1:])
    flops = training_flops(arch, length, frozen=bool(trainer.train.lora_rank))
    return {
        "tokens_per_second": rate,
        "repeats": [tokens.size / step for step in seconds[1:]],
        "mfu": rate * flops / (rates.flops_per_second * mesh.size),
        "compile_seconds": compiled.seconds(),
        "peak_bytes": peak_bytes(),
    }
