"""Times one baseline on one batch."""

import dataclasses
from pathlib import Path

from semicot_jax.benchmark.baselines import llama_cpp
from semicot_jax.benchmark.baselines.process import Limits, run_script
from semicot_jax.benchmark.baselines.work import Baseline, Timing, Training, Workload

_SAMPLERS = {"transformers": "sample_transformers.py", "tunix": "sample_tunix.py"}


def time_sampling(
    name: Baseline, workload: Workload, *, program: str, limits: Limits, scratch: Path
) -> Timing:
    """Times a baseline's sampling. It raises `BaselineFailed` if there is no timing.

    Args:
        name: The baseline.
        workload: The batch to sample.
        program: The baseline's Python, or the path of `llama-batched-bench`. If it is empty, this
            Python or the program on the PATH is used.
        limits: The limits for each process that is started.
        scratch: The folder that keeps converted models.
    """
    if name == "llama.cpp":
        return llama_cpp.time_sampling(workload, program, limits, scratch)
    finished = run_script(_SAMPLERS[name], dataclasses.asdict(workload), program, limits)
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
    """Times training steps in PyTorch, in a new process of this Python."""
    finished = run_script("train_torch.py", dataclasses.asdict(training), "", limits)
    steps = finished.records
    return Timing(
        version=steps[0]["version"],
        tokens=training.rows * training.length,
        seconds=[step["seconds"] for step in steps],
        peak_bytes=finished.peak_bytes,
    )
