"""Tells a model that agrees with itself from a server that returns copies of one chain.

A server makes copies if it decodes greedily whatever the temperature, uses one seed for all
requests, or caches its replies. Short chains may also be identical by chance, so a repeated chain
is only a reason to look for proof that the server samples.
"""

import dataclasses
import threading
from collections.abc import Callable

from semicot_jax.errors import UserError
from semicot_jax.generation.server.endpoint import Completion, Endpoint
from semicot_jax.records import Prompt
from semicot_jax.settings import Sampling

# Batching alone makes a few greedy chains differ, so that one difference proves nothing.
_REPEATS_PER_DIFFERENCE = 9
_PROBES, _ENOUGH_STORIES, _LEAST_PROBE_TOKENS = 12, 3, 64
_STORY = "Invent a name for a dragon, and begin its story with one surprising sentence."


@dataclasses.dataclass
class Variety:
    """The evidence that a server's replies to one prompt are independent samples.

    `count` is given each reply to the probe, for its tokens.
    """

    endpoint: Endpoint
    count: Callable[[Completion], None]
    _repeats: int = 0
    _differences: int = 0
    _is_proven: bool = False

    def add(self, is_repeat: bool) -> None:
        """Counts a chain that was compared with the other chains of its question."""
        self._repeats += is_repeat
        self._differences += not is_repeat

    @property
    def is_credible(self) -> bool:
        """Whether a repeated chain may count as a vote of its own."""
        return self._is_proven or self._repeats <= _REPEATS_PER_DIFFERENCE * self._differences

    def probe(self, sampling: Sampling, stopping: threading.Event) -> bool:
        """Returns whether the replies differ to a prompt that has countless good ones."""
        chat = self.endpoint.model.chat
        prompt: Prompt = [{"role": "user", "content": _STORY}] if chat else f"Q: {_STORY}\nA:"
        limit = max(sampling.max_new_tokens, _LEAST_PROBE_TOKENS) if chat else _LEAST_PROBE_TOKENS
        sampling, stories = dataclasses.replace(sampling, max_new_tokens=limit), set()
        for seed in range(1, _PROBES + 1):
            reply = self.endpoint.complete(prompt, sampling, seed, (), "A test prompt", stopping)
            self.count(reply)
            stories.add(reply.chain.text)
            if len(stories) == _ENOUGH_STORIES:
                self._is_proven = True
                break
        return self._is_proven

    def error(self, sampling: Sampling) -> UserError:
        """Returns the error for a server that has failed the probe."""
        return UserError(
            f"{self.endpoint.connection.address} repeats its replies at a temperature of "
            f"{sampling.temperature:g}, even when it is asked to invent a story. Such copies would "
            "pass for agreement, so they were not stored. Turn off the server's greedy decoding, "
            "fixed seed or cache of replies, or raise sampling.temperature."
        )
