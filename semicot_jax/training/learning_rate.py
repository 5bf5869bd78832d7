"""The learning rate: its default peak, and its schedule over the steps."""

import math

import optax

from semicot_jax.settings import Train

_OF_ALL_WEIGHTS = 1e-5
_OF_LORA = 5e-4  # for a short run at up to this width and rank
_WIDTH, _RANK, _SHORT_RUN = 1024, 16, 100
_LONG_RUN_FACTOR = 2 / 3


def peak_rate(train: Train, width: int) -> float:
    """Returns `train.learning_rate`, or else the rate that suits the run and the model's width.

    LoRA's rate falls with the width, with the rank and with the length of the run, as Schulman et
    al. (2025) found for larger models than we have measured.
    """
    if train.learning_rate or not train.lora_rank:
        return train.learning_rate or _OF_ALL_WEIGHTS
    factors = (
        math.sqrt(_WIDTH / width),
        _RANK / train.lora_rank,
        max(_LONG_RUN_FACTOR, math.sqrt(_SHORT_RUN / train.num_steps)),
    )
    return float(f"{_OF_LORA * math.prod(min(1, each) for each in factors):.2g}")


def schedule(train: Train, width: int) -> optax.Schedule:
    """Returns a linear warmup, and then a cosine decay to a tenth of the peak."""
    peak, steps = peak_rate(train, width), train.num_steps
    warmup = min(round(train.warmup * steps), steps - 1)
    return optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, steps, peak / 10)
