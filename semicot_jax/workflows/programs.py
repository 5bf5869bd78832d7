"""The job's programs, traced on abstract arrays: for planning and lowering without weights."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from semicot_jax import settings
from semicot_jax.model.attention import KV
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.loader import abstract_weights
from semicot_jax.model.sharding import weight_shardings
from semicot_jax.runtime.mesh import BATCH, num_replicas
from semicot_jax.sampling import shapes
from semicot_jax.sampling.batch import SHORTEST_PROMPT, completion_cache, first_rows
from semicot_jax.sampling.decode import Controls, decode
from semicot_jax.sampling.prefill import Level, prefill_prefix, prefill_questions
from semicot_jax.sampling.sampler import max_slots, questions_per_replica
from semicot_jax.sampling.stopping import StopTables
from semicot_jax.training.batches import Microbatches
from semicot_jax.training.loop import microbatch_shape
from semicot_jax.training.step import Trainer, start, train_step

_CUE_TOKENS = 8
_STOP_STATES = 10


@dataclasses.dataclass(frozen=True)
class Program:
    """A jitted function with its static argument and its abstract others, by name."""

    function: Any
    static: Any
    arguments: dict[str, Any]

    def trace(self) -> Any:
        return self.function.trace(self.static, *self.arguments.values())


def _abstract(tree: Any, mesh: Mesh, *spec: Any) -> Any:
    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _ints(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.int32)


def _level(decoder: Decoder, lead: tuple[int, ...], length: int) -> Level:
    arch, mesh, spec = decoder.arch, decoder.mesh, [BATCH] * len(lead)
    array = jax.ShapeDtypeStruct(
        (*lead, decoder.cache_heads, length, arch.head_size), decoder.dtype
    )
    layer = KV(*_abstract((array, array), mesh, *spec, "model"))
    return Level([layer] * arch.num_layers, _abstract(_ints(*lead, length), mesh, *spec))


def sampling_programs(
    decoder: Decoder, sampling: settings.Sampling, plan: settings.Plan
) -> dict[str, Program]:
    """At their largest: a full batch in which every chain runs to the length limit."""
    mesh, replicas, count = (
        decoder.mesh,
        num_replicas(decoder.mesh),
        questions_per_replica(sampling),
    )
    shape, slots = (replicas, count * sampling.num_chains), max_slots(sampling, _CUE_TOKENS)
    weights = abstract_weights(decoder, decoder.dtype)
    prefix = _level(decoder, (), shapes.bucket(plan.prefix_tokens, SHORTEST_PROMPT))
    own = _level(decoder, (replicas * count,), shapes.bucket(plan.question_tokens, SHORTEST_PROMPT))
    rows = first_rows(_ints(*shape), _ints(*shape), np.zeros((*shape, 2), np.uint32), slots)
    flags, number = np.zeros(decoder.arch.vocab_size, bool), np.float32(0)
    stops = StopTables(flags, flags, flags, np.zeros((_STOP_STATES, flags.size), np.int8))
    controls = Controls(number, number, number, _ints(), _ints(_CUE_TOKENS), stops)
    shared = {"weights": weights, "prefix": prefix}
    return {
        "prefix": Program(
            prefill_prefix,
            decoder,
            {"weights": weights, "tokens": prefix.positions, "positions": prefix.positions},
        ),
        "questions": Program(
            prefill_questions,
            decoder,
            {**shared, "tokens": own.positions, "positions": own.positions},
        ),
        "decode": Program(
            decode,
            decoder,
            {
                **shared,
                "questions": own,
                "completions": completion_cache(decoder, shape[1], slots),
                "rows": _abstract(rows, mesh, BATCH),
                "grid": _abstract(_ints(replicas, count, sampling.num_chains), mesh, BATCH),
                "slot": _abstract(_ints(), mesh),
                "few": _abstract(_ints(), mesh),
                "controls": _abstract(controls, mesh),
            },
        ),
    }


def training_program(trainer: Trainer) -> Program:
    """With rows for an example of `train.max_length`."""
    mesh = trainer.decoder.mesh
    weights = abstract_weights(trainer.decoder, trainer.weight_dtype, for_training=True)
    parts = start.eval_shape(trainer, weights, 0)
    frozen, state = jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        parts,
        weight_shardings(parts, mesh, fsdp=True),
    )
    rows, length = microbatch_shape(trainer, trainer.train.max_length)
    ints = _ints(-(-trainer.train.batch_size // rows), rows, length)
    batch = Microbatches(ints, ints, ints, ints, ints.astype(np.float32))
    arguments = {
        "frozen": frozen,
        "state": state,
        "batch": _abstract(batch, mesh, None, BATCH),
        "used": _abstract(_ints(), mesh),
        "seed": _abstract(np.zeros(2, np.uint32), mesh),
    }
    return Program(train_step, trainer, arguments)
