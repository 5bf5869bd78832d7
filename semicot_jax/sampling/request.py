"""What a caller asks of the sampler, and what that costs."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.sharding import Mesh

from semicot_jax import settings
from semicot_jax.records import Chain, Prompt, Question
from semicot_jax.runtime import hosts


@dataclasses.dataclass(frozen=True)
class Request:
    """How to draw chains, whatever the questions."""

    prompt: Callable[[Question], Prompt]
    sampling: settings.Sampling
    seed: int = 0
    round: int = 0
    stop_texts: tuple[str, ...] = ()  # with which the model would begin another question
    cue: str = "\n"  # the follow-up, and which finished chains get it
    needs_follow_up: Callable[[str, Question], bool] = lambda text, question: False
    # Makes a question's judge. It sees the first 1, 2, ... chains, and its first yes ends them.
    stop_early: Callable[[Question], Callable[[Sequence[Chain]], bool]] | None = None
    endless: bool = False  # ignore stop tokens, as a benchmark must


@dataclasses.dataclass
class Cost:
    """Running totals. Useful tokens are those of the chains delivered, end tokens included."""

    prompt_tokens: int = 0
    useful_tokens: int = 0
    decode_slots: int = 0
    chains: int = 0
    seconds: float = 0.0
    prefill_seconds: float = 0.0

    def metrics(self, mesh: Mesh) -> dict[str, Any]:
        """Returns the `cost` of `results.json`, summed over the hosts, which must all call it."""
        own = self.prompt_tokens, self.useful_tokens, self.decode_slots, self.chains
        prompt, useful, slots, chains = hosts.total(*(n * hosts.speaks_for(mesh) for n in own))
        return {
            "chains": chains,
            "prompt_tokens": prompt,
            "useful_tokens": useful,
            "occupancy": useful / slots if slots else None,
            "sampling_seconds": self.seconds,
            "tokens_per_second": useful / self.seconds if self.seconds else 0.0,
        }


def chain_keys(seed: int, round: int, question_id: str | int, num_chains: int) -> np.ndarray:
    """Threefry keys [K 2] that depend on nothing else: not on K, the batch or the host."""
    name = f"{seed} {round} {question_id}".encode()
    return np.frombuffer(hashlib.shake_128(name).digest(8 * num_chains), "<u4").reshape(-1, 2)
