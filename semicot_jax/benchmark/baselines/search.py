"""Searches for each baseline's fastest batch size, and times it at that size."""

import dataclasses
import statistics
from collections.abc import Callable
from pathlib import Path

from semicot_jax import settings
from semicot_jax.benchmark import baselines
from semicot_jax.benchmark.baselines import BaselineFailed, Timing, Training, Workload
from semicot_jax.benchmark.baselines.process import Limits
from semicot_jax.benchmark.baselines.work import Baseline
from semicot_jax.benchmark.checklist import Metrics
from semicot_jax.runtime.progress import say

_PROBE_TOKENS = 8  # the length of the chains in the search's short runs
_WORTH_DOUBLING = 1.05  # the search ends once doubling the batch gains less than this


@dataclasses.dataclass(frozen=True)
class Baselines:
    """Times the baselines. For one that fails, the metrics hold only the reason, as `failed`.

    Attributes:
        settings: The config's section `peers`.
        scratch: The folder that keeps converted models.
    """

    settings: settings.Peers
    scratch: Path

    def sampling(self, name: Baseline, work: Workload, questions: int | None = None) -> Metrics:
        """Returns the metrics of a baseline's sampling. It halves a batch that fails.

        Args:
            name: The baseline.
            work: The largest batch that it may take.
            questions: The number of questions in its batch, unless `peers.questions` sets that. If
                neither does, short runs find the fastest number.
        """

        def timed(count: int) -> Metrics:
            batch = dataclasses.replace(work, prompts=work.prompts[:count], repeats=repeats)
            try:
                metrics = _metrics(self._sample(name, batch))
            except BaselineFailed:  # full chains need more memory than the search's short ones
                if count == 1:
                    raise
                return timed(count // 2)
            return {"batch_size": len(batch.prompts) * work.num_chains, **metrics}

        chosen = self._configured(name, self.settings.questions) or questions
        repeats = self._configured(name, self.settings.repeats) or work.repeats
        return _attempt(name, lambda: timed(chosen or self._best_batch(name, work)))

    def training(self, work: Training) -> Metrics:
        """Returns the metrics of training steps in PyTorch."""
        repeats = self._configured("pytorch", self.settings.repeats) or work.repeats
        work = dataclasses.replace(work, repeats=repeats)
        return _attempt("pytorch", lambda: _metrics(baselines.time_training(work, self.limits)))

    def _configured(self, name: str, values: tuple[int, ...]) -> int | None:
        """Returns a baseline's entry in a field that is ordered like `peers.names`, if any."""
        return dict[str, int](zip(self.settings.names, values, strict=False)).get(name)

    def _best_batch(self, name: Baseline, work: Workload) -> int:
        """Returns the number of questions at which a baseline is fastest, judging by short runs.

        It doubles from one question, since a baseline that copies prompts can exhaust the memory.
        """
        best, best_rate, count = 1, 0.0, 1
        # llama.cpp's best cache depends on the chains' length, so a short run would mislead.
        tokens = work.new_tokens if name == "llama.cpp" else min(_PROBE_TOKENS, work.new_tokens)
        while count <= len(work.prompts) > 1:
            probe = dataclasses.replace(work, prompts=work.prompts[:count], new_tokens=tokens)
            try:
                timing = self._sample(name, dataclasses.replace(probe, repeats=1))
            except BaselineFailed:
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

    def _sample(self, name: Baseline, work: Workload) -> Timing:
        say(f"{name}: {len(work.prompts)} × {work.num_chains} chains of {work.new_tokens} tokens")
        programs = {"tunix": self.settings.tunix_python, "llama.cpp": self.settings.llama_bench}
        return baselines.time_sampling(
            name, work, program=programs.get(name, ""), limits=self.limits, scratch=self.scratch
        )

    @property
    def limits(self) -> Limits:
        return Limits(int(self.settings.memory_gib * 2**30), self.settings.seconds)


def _attempt(name: str, timed: Callable[[], Metrics]) -> Metrics:
    try:
        return timed()
    except BaselineFailed as failure:
        say(f"{name} is left out: {failure}")
        return {"failed": str(failure)}


def _metrics(timing: Timing) -> Metrics:
    return {
        "version": timing.version,
        "tokens_per_second": timing.tokens / statistics.median(timing.seconds),
        "repeats": [timing.tokens / seconds for seconds in timing.seconds],
        "peak_bytes": timing.peak_bytes,
    }
