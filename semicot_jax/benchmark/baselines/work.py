"""What a peer is asked to do, and what it answers."""

import dataclasses
from typing import Literal

Peer = Literal["transformers", "tunix", "llama.cpp"]


class PeerFailed(Exception):
    """The peer gave no timing. The message says why, and what to do."""


@dataclasses.dataclass(frozen=True)
class Workload:
    """One batch of questions to sample."""

    folder: str  # in Hugging Face format; with random weights, config.json is enough
    random_weights: bool
    dtype: str
    prompts: list[list[int]]
    shared: int  # how many leading tokens all prompts have in common
    num_chains: int
    new_tokens: int  # exactly this many per chain: stop tokens are ignored
    temperature: float  # 0 is greedy
    repeats: int


@dataclasses.dataclass(frozen=True)
class Training:
    """Optimizer steps on a batch of `[rows, length]` random tokens."""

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
    """Each list of seconds has one entry per repeat."""

    version: str
    tokens: int  # drawn, or trained on, in one repeat
    seconds: list[float]  # in all
    peak_bytes: int  # resident on the host, loading included
    prefill_seconds: list[float] | None = None  # None in training
    decode_seconds: list[float] | None = None
