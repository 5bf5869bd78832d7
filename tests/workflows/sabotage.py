"""Runs the job, but sends itself a signal at a chosen moment: `sabotage MOMENT SIGNAL ARGS...`."""

import os
import runpy
import signal
import sys

from semicot_jax.generation import local
from semicot_jax.sampling.batch import Batch
from semicot_jax.training import loop
from semicot_jax.training.checkpoints import Checkpoints
from semicot_jax.workdir.chain_store import ChainStore

# The signal comes as that call of that function returns; a save is then still being written.
MOMENTS = {
    "loading": (local, "load_weights", 1),
    "decoding": (Batch, "wait", 1),
    "sampling": (ChainStore, "write", 2),
    "training": (loop, "train_step", 3),
    "saving": (Checkpoints, "save", 2),
}

if __name__ == "__main__":
    (owner, name, fatal), sent = MOMENTS[sys.argv.pop(1)], signal.Signals[sys.argv.pop(1)]
    original, calls = getattr(owner, name), []

    def counted(*args, **kwargs):
        result = original(*args, **kwargs)
        calls.append(name)
        if len(calls) == fatal:
            os.kill(os.getpid(), sent)
        return result

    setattr(owner, name, counted)
    runpy.run_module("semicot_jax.main", run_name="__main__")
