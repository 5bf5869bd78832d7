"""The work that a baseline is given, and the timing that it returns."""

import dataclasses
from typing import Literal

Baseline = Literal["transformers", "tunix", "llama.cpp"]


class BaselineFailed(Exception):
    """Raised when a baseline gives no timing. The message says why, and what to do."""


@dataclasses.dataclass(frozen=True)
class Workload:
    """One batch of questions to sample.

    Attributes:
        folder: The model in Hugging Face format. With random weights, `config.json` is enough.
        random_weights: Whether to make random weights instead of loading the model's.
        dtype: The precision of the weights and the KV cache.
        prompts: Each question's prompt, as token ids.
        shared: The number of leading tokens that all prompts have in common.
        num_chains: The number of chains for each question.
        new_tokens: The exact length of each chain. Stop tokens are ignored.
        temperature: The sampling temperature. 0 decodes greedily.
        repeats: The number of times that the batch is timed.
    """

    folder: str
    random_weights: bool
    dtype: str
    prompts: list[list[int]]
    shared: int
    num_chains: int
    new_tokens: int
    temperature: float
    repeats: int


@dataclasses.dataclass(frozen=True)
class Training:
    """Optimizer steps on a batch of `[rows, length]` random tokens.

    The fields that it shares with `Workload` mean the same.
    """

    folder: str
    random_weights: bool
    dtype: str
    rows: int
    length: int
    lora_rank: int  # 0 trains all weights
    remat: bool
    repeats: int


@dataclasses.dataclass(frozen=True)
class Timing:
    """What a baseline measured. Each list of seconds has one entry per repeat.

    Attributes:
        version: The names and versions of its libraries.
        tokens: The number of tokens that one repeat sampled, or trained on.
        seconds: The whole time.
        peak_bytes: The peak of resident memory on the host, loading included.
        prefill_seconds: The time of the prefill. It is None for training.
        decode_seconds: The time of decoding. It is None for training.
    """

    version: str
    tokens: int
    seconds: list[float]
    peak_bytes: int
    prefill_seconds: list[float] | None = None
    decode_seconds: list[float] | None = None
