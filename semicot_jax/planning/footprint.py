"""Estimates the memory that sampling and training take on each device, from shapes alone."""

import dataclasses

from semicot_jax.model import delta_rule
from semicot_jax.model.architecture import LayerKind
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.loader import abstract_weights
from semicot_jax.model.sequences import kept_scores, scores_at_once
from semicot_jax.planning import routing
from semicot_jax.planning.programs import Program, demand
from semicot_jax.runtime.memory import bytes_per_device
from semicot_jax.sampling.memory import FLOAT32_BYTES, WORKING, batch_bytes, largest_shape
from semicot_jax.settings import Settings
from semicot_jax.training.logits import CHUNK
from semicot_jax.training.step import Trainer

Parts = dict[str, int]  # bytes per device, by what they hold


def weight_bytes(decoder: Decoder) -> int:
    """Returns the size of one device's shards of the weights while sampling."""
    return bytes_per_device(abstract_weights(decoder, decoder.dtype))


def fullest_batch(decoder: Decoder, settings: Settings, rows: int, free: int) -> Parts:
    """Returns the bytes of each part of the job's largest sampling batch with `rows` rows.

    That is a batch of greedy decoding, which holds the most questions, unless K chains need more.
    Its chains' pages grow into the `free` bytes.
    """
    greedy = dataclasses.replace(settings.sampling, num_chains=1)
    shapes = [
        largest_shape(decoder, demand(sampling, settings.plan), rows, free)
        for sampling in (greedy, settings.sampling)
    ]
    batches = [batch_bytes(decoder, shape, settings.sampling.truncates) for shape in shapes]
    return max(batches, key=lambda parts: sum(parts.values()))


def device_rows(program: Program) -> tuple[int, int]:
    """Returns the number and the length of a device's rows in a `training_program`."""
    tokens = program.arguments["batch"].tokens
    return tokens.sharding.shard_shape(tokens.shape)[1:]


def training_bytes(program: Program) -> Parts:
    """Returns the bytes of each part of a training step, given its `training_program`."""
    trainer, held = program.static, program.arguments
    return {
        "frozen weights": bytes_per_device(held["frozen"]),
        "trained weights and Adam": trainer.method.students * bytes_per_device(held["state"]),
        # These are the sum, and a microbatch's for each pass.
        "gradients": (1 + trainer.loss.passes) * bytes_per_device(held["state"].trained),
        WORKING: training_work(trainer, *device_rows(program)),
    }


def training_work(trainer: Trainer, rows: int, length: int) -> int:
    """Estimates the working memory of a training step, whose device has `rows` rows at once.

    The constant factors count the arrays that XLA's GPU compiler keeps alive at once.
    """
    decoder, arch, tokens = trainer.decoder, trainer.decoder.arch, rows * length
    size, model = decoder.activation_bytes, decoder.mesh.shape["model"]
    table = arch.vocab_size * arch.width // model
    experts = arch.experts.count if arch.experts else 0
    layer = max(arch.layer_weights(kind, experts) for kind in arch.kinds) // model
    per_score = rows * arch.num_heads * FLOAT32_BYTES // model
    of_attention = per_score * kept_scores(length, decoder.platform)
    activations = [
        _mlp_bytes(decoder, kind, tokens)
        + (_recurrence_bytes(decoder, tokens) if kind.recurrent else of_attention)
        for kind in arch.kinds
    ]
    scores = 3 * per_score * scores_at_once(length, length, decoder.platform)
    # The forward pass keeps this much of the layers for the gradient.
    inputs = arch.num_layers * tokens * size * arch.width
    kept = inputs if trainer.train.remat else sum(activations) + 7 * inputs
    gathered = size * (table + layer) * (decoder.mesh.shape["fsdp"] > 1)
    logits = rows * CHUNK * arch.vocab_size * (FLOAT32_BYTES + size) // model
    table_gradient = 0 if trainer.train.lora_rank else table * (FLOAT32_BYTES + size)
    of_pass = kept + max(table_gradient, *activations, scores)
    return trainer.loss.passes * of_pass + gathered + logits


def _mlp_bytes(decoder: Decoder, kind: LayerKind, tokens: int) -> int:
    """Estimates the activations of a layer's MLP or experts, with those of its norms."""
    arch, size, model = decoder.arch, decoder.activation_bytes, decoder.mesh.shape["model"]
    width, routed = arch.mlp_width, 0
    if kind.sparse and (experts := arch.experts):
        width = experts.shared_width
        routed = routing.most_rows(decoder, tokens) * (3 * arch.width + 4 * experts.width)
    return size * (tokens * (6 * width // model + 5 * arch.width) + routed)


def _recurrence_bytes(decoder: Decoder, tokens: int) -> int:
    """Estimates what the delta rule keeps for its gradient, which is in float32."""
    rule = decoder.arch.delta_rule
    assert rule
    vectors = rule.value_heads * 20 * (rule.key_size + rule.value_size)
    memories = 2 * rule.memory_size // delta_rule.CHUNK
    return FLOAT32_BYTES * tokens * (vectors + memories) // decoder.mesh.shape["model"]
