"""Gives each peer its best batch, and times it there."""

import dataclasses
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from semicot_jax import settings
from semicot_jax.benchmark import baselines
from semicot_jax.benchmark.baselines import Peer, PeerFailed, Timing, Training, Workload
from semicot_jax.benchmark.baselines.process import Limits
from semicot_jax.runtime.progress import say

_TRIAL_TOKENS = 8
_WORTH_DOUBLING = 1.05


@dataclasses.dataclass(frozen=True)
class Baselines:
    settings: settings.Peers
    scratch: Path

    def sampling(self, peer: Peer, work: Workload, questions: int | None = None) -> dict[str, Any]:
        """`work` holds the most questions that the peer may take at once.

        Unless `peers.questions` or else `questions` says how many it takes, trials find its best.
        """

        def timed(count: int) -> dict[str, Any]:
            batch = dataclasses.replace(work, prompts=work.prompts[:count], repeats=repeats)
            try:
                figures = _figures(self._sample(peer, batch))
            except PeerFailed:  # longer chains need more memory than the trial's
                if count == 1:
                    raise
                return timed(count // 2)
            return {"batch_size": len(batch.prompts) * work.num_chains, **figures}

        chosen = self._chosen(peer, self.settings.questions) or questions
        repeats = self._chosen(peer, self.settings.repeats) or work.repeats
        return _attempt(peer, lambda: timed(chosen or self._best_batch(peer, work)))

    def training(self, work: Training) -> dict[str, Any]:
        repeats = self._chosen("pytorch", self.settings.repeats) or work.repeats
        work = dataclasses.replace(work, repeats=repeats)
        return _attempt("pytorch", lambda: _figures(baselines.time_training(work, self.limits)))

    def _chosen(self, peer: str, values: tuple[int, ...]) -> int | None:
        return dict[str, int](zip(self.settings.names, values, strict=False)).get(peer)

    def _best_batch(self, peer: Peer, work: Workload) -> int:
        """Doubles from one question, since a peer that copies prompts can exhaust the memory."""
        best, best_rate, count = 1, 0.0, 1
        # llama.cpp's best cache depends on the chains' length, so a short trial would mislead.
        tokens = work.new_tokens if peer == "llama.cpp" else min(_TRIAL_TOKENS, work.new_tokens)
        while count <= len(work.prompts) > 1:
            trial = dataclasses.replace(work, prompts=work.prompts[:count], new_tokens=tokens)
            try:
                timing = self._sample(peer, dataclasses.replace(trial, repeats=1))
            except PeerFailed:
                if count == 1:
                    raise
                break
            decoding = (timing.decode_seconds or timing.seconds)[0]
            rate = count / (timing.seconds[0] + decoding * (work.new_tokens / tokens - 1))
            gain, count = rate / (best_rate or rate / 2), 2 * count
            if gain > 1:
                best, best_rate = count // 2, rate
            if gain < _WORTH_DOUBLING:
                break
        return best

    def _sample(self, peer: Peer, work: Workload) -> Timing:
        say(f"{peer}: {len(work.prompts)} × {work.num_chains} chains of {work.new_tokens} tokens")
        programs = {"tunix": self.settings.tunix_python, "llama.cpp": self.settings.llama_bench}
        return baselines.time_sampling(
            peer, work, program=programs.get(peer, ""), limits=self.limits, scratch=self.scratch
        )

    @property
    def limits(self) -> Limits:
        return Limits(int(self.settings.memory_gib * 2**30), self.settings.seconds)


def _attempt(name: str, timed: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return timed()
    except PeerFailed as failure:
        say(f"{name} is left out: {failure}")
        return {"failed": str(failure)}


def _figures(timing: Timing) -> dict[str, Any]:
    return {
        "version": timing.version,
        "tokens_per_second": timing.tokens / statistics.median(timing.seconds),
        "repeats": [timing.tokens / seconds for seconds in timing.seconds],
        "peak_bytes": timing.peak_bytes,
    }
