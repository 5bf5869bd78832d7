"""Times other libraries on our work, with the same model, precision, threads and token counts.

Loading, compiling and warming up are never timed; prefill always is. The docstrings in `scripts/`
and of `llama_cpp` say how each baseline is set up.
"""

from semicot_jax.benchmark.baselines.timing import time_sampling, time_training
from semicot_jax.benchmark.baselines.work import BaselineFailed, Timing, Training, Workload

__all__ = ["BaselineFailed", "Timing", "Training", "Workload", "time_sampling", "time_training"]
