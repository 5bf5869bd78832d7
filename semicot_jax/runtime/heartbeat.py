"""Prints what a run is doing whenever it has been silent for a while.

A thread reads the phase from the run's call stack, so a step needs no code of its own to be
reported, and neither does a library call that blocks. This module does not import JAX, because
that can be slow too.
"""

import contextlib
import dataclasses
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

import tqdm

SILENCE_SECONDS = 20.0

# The phase of each module or package. The innermost call that has an entry names the phase.
PHASES = {
    "importlib._bootstrap": "importing libraries",
    "huggingface_hub": "downloading",
    "jax._src.compiler": "compiling",
    "jax._src.interpreters.mlir": "compiling",
    "jax._src.interpreters.partial_eval": "compiling",
    "semicot_jax.runtime.hosts": "waiting for the other hosts",
    "semicot_jax.runtime.buckets": "waiting for the bucket",
    "semicot_jax.answers": "reading answers",
    "semicot_jax.data": "reading the data",
    "semicot_jax.workdir": "reading or writing the workdir",
    "semicot_jax.workdir.lock": "waiting for a lock that another run holds",
    "semicot_jax.model.pretrained": "opening the model",
    "semicot_jax.model.loader": "loading the weights",
    "semicot_jax.model.tokenizer": "tokenizing",
    "semicot_jax.sampling": "sampling",
    "semicot_jax.tuning": "trying the attention kernels",
    "semicot_jax.consensus": "gating the chains",
    "semicot_jax.labeling": "labeling",
    "semicot_jax.evaluation": "evaluating",
    "semicot_jax.training": "training",
    "semicot_jax.training.checkpoints": "saving or restoring a checkpoint",
    "semicot_jax.training.export": "exporting the student",
    "semicot_jax.methods": "filtering the chains",
    "semicot_jax.student": "preparing the student",
    "semicot_jax.student.dataset": "tokenizing",
    "semicot_jax.report": "writing the report",
    "semicot_jax.planning": "planning",
    "semicot_jax.benchmark": "benchmarking",
}


@dataclasses.dataclass
class Log:
    """What the heartbeat knows about the run's other output.

    Attributes:
        last_line: When the run last printed, by `time.monotonic`.
        count: Returns how far the work in hand has come, as in "unlabeled: 3/22 questions".
        muted: Whether another host writes the log.
    """

    last_line: float = 0.0
    count: Callable[[], str] | None = None
    muted: bool = False


log = Log()


def write(line: str) -> None:
    """Prints a line to stderr, without disturbing a progress bar."""
    log.last_line = time.monotonic()
    if not log.muted:
        tqdm.tqdm.write(line, file=sys.stderr)
        sys.stderr.flush()


def phase(innermost: FrameType | None) -> str:
    """Returns the phase of a thread whose current call is `innermost`."""
    for frame, _ in traceback.walk_stack(innermost):
        module = str(frame.f_globals.get("__name__", ""))
        while module and module not in PHASES:
            module = module.rpartition(".")[0]
        if module:
            return PHASES[module]
    return "working"


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Reports the calling thread's phase after each `SILENCE_SECONDS` without a line."""
    watched, done = threading.get_ident(), threading.Event()
    started = log.last_line = time.monotonic()

    def beat() -> None:
        while not done.wait(log.last_line + SILENCE_SECONDS - time.monotonic()):
            if (now := time.monotonic()) >= log.last_line + SILENCE_SECONDS:
                doing = phase(sys._current_frames().get(watched))
                count = f" ({counting()})" if (counting := log.count) else ""
                write(f"After {now - started:.0f} s: {doing}{count}")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
