"""Other libraries, timed on our work: equal model, precision, threads and token counts.

Loading, compiling and warming up are never timed; prefill always is. The docstrings in `scripts/`
and of `llama_cpp` say how each peer is set up.
"""

from semicot_jax.benchmark.baselines.timing import time_sampling, time_training
from semicot_jax.benchmark.baselines.work import Peer, PeerFailed, Timing, Training, Workload

__all__ = ["Peer", "PeerFailed", "Timing", "Training", "Workload", "time_sampling", "time_training"]
