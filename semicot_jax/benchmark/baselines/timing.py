"""Times one peer on one piece of work."""

import dataclasses
from pathlib import Path

from semicot_jax.benchmark.baselines import llama_cpp
from semicot_jax.benchmark.baselines.process import Limits, run_script
from semicot_jax.benchmark.baselines.work import Peer, Timing, Training, Workload

_SAMPLERS = {"transformers": "sample_transformers.py", "tunix": "sample_tunix.py"}


def time_sampling(
    peer: Peer, workload: Workload, *, program: str, limits: Limits, scratch: Path
) -> Timing:
    """Raises `PeerFailed` where the peer gives no timing.

    `program` is the peer's Python, or the path of `llama-batched-bench`; empty means this Python,
    or the one on the PATH. The limits hold for each process. `scratch` keeps converted models.
    """
    if peer == "llama.cpp":
        return llama_cpp.time_sampling(workload, program, limits, scratch)
    finished = run_script(_SAMPLERS[peer], dataclasses.asdict(workload), program, limits)
    repeats = finished.records
    return Timing(
        version=repeats[0]["version"],
        tokens=sum(map(len, repeats[0]["chains"])),
        seconds=[repeat["prefill"] + repeat["decode"] for repeat in repeats],
        peak_bytes=finished.peak_bytes,
        prefill_seconds=[repeat["prefill"] for repeat in repeats],
        decode_seconds=[repeat["decode"] for repeat in repeats],
    )


def time_training(training: Training, limits: Limits) -> Timing:
    """Times steps in PyTorch, in this Python."""
    finished = run_script("train_torch.py", dataclasses.asdict(training), "", limits)
    steps = finished.records
    return Timing(
        version=steps[0]["version"],
        tokens=training.rows * training.length,
        seconds=[step["seconds"] for step in steps],
        peak_bytes=finished.peak_bytes,
    )
