"""Runs a baseline in a process group of its own, under a memory cap and a time limit."""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from semicot_jax.benchmark.baselines.work import BaselineFailed
from semicot_jax.runtime.workers import cores

_SCRIPTS = Path(__file__).with_name("scripts")
_POLL_SECONDS = 0.2  # polling more often would take time from the baseline's cores

# glibc hands large blocks back to the system, and PyTorch then faults them in again at every step.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}

# If this process is killed, the baseline would run on without limits. This has Linux end it too.
_DIE_WITH_PARENT = """
import ctypes, os, signal, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG
os.execvp(sys.argv[1], sys.argv[1:])
"""


@dataclasses.dataclass(frozen=True)
class Limits:
    """The resident memory and the time that a baseline's process may take."""

    memory_bytes: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class Finished:
    """The output of a process that ended well, and the peak of its resident memory."""

    output: str  # stdout and stderr together
    peak_bytes: int

    @property
    def records(self) -> list[dict[str, Any]]:
        """The lines of the output that are JSON objects, parsed."""
        return [json.loads(line) for line in self.output.splitlines() if line.startswith('{"')]


def run_script(name: str, work: dict[str, Any], python: str, limits: Limits) -> Finished:
    """Runs a file of `scripts/`, which reads `work` as JSON on its standard input."""
    command = [python or sys.executable, str(_SCRIPTS / name)]
    return run(command, limits, json.dumps(work))


def run(command: list[str], limits: Limits, stdin: str = "") -> Finished:
    """Runs a command to its end. It raises `BaselineFailed` if that fails or exceeds a limit."""
    if not shutil.which(command[0]):
        raise BaselineFailed(f"{command[0]} was not found: install it, or give the program's path")
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(cores()))
    # These are files, because a pipe that nobody reads fills up and stalls the baseline.
    with (
        tempfile.TemporaryFile("w+") as source,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        source.write(stdin)
        source.seek(0)
        child = subprocess.Popen(
            [sys.executable, "-IS", "-c", _DIE_WITH_PARENT, *command],
            stdin=source,
            stdout=log,
            stderr=log,
            env=_KEEP_FREED_MEMORY | dict(os.environ) | threads,
            process_group=0,
        )
        try:
            peak_bytes = _watch(child, limits)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        log.seek(0)
        output = log.read()
    if child.returncode:
        raise BaselineFailed(_reason(command[0], child.returncode, output))
    return Finished(output, peak_bytes)


def _watch(child: subprocess.Popen[bytes], limits: Limits) -> int:
    """Waits for the process to end, enforces the limits, and returns its peak resident memory.

    Limiting the address space would not do: JAX and CUDA reserve far more than they use.
    """
    deadline, peak_bytes = time.monotonic() + limits.seconds, 0
    while child.poll() is None:
        peak_bytes = max(peak_bytes, _resident_bytes(child.pid))
        if peak_bytes > limits.memory_bytes:
            cap = f"the memory cap of {limits.memory_bytes / 1e9:.3g} GB"
            raise BaselineFailed(f"over {cap}: use a smaller batch, or raise the cap")
        if time.monotonic() > deadline:
            limit = f"the time limit of {limits.seconds:g} s"
            raise BaselineFailed(f"over {limit}: use a smaller batch, or raise the limit")
        time.sleep(_POLL_SECONDS)
    return peak_bytes


def _resident_bytes(pid: int) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            total += process.memory_info().rss
    return total


def _reason(program: str, status: int, output: str) -> str:
    lines = output.strip().splitlines()
    last = lines[-1][:300] if lines else "no output"
    if last.startswith("ModuleNotFoundError: "):
        return f"not installed for {program} ({last}): install it, or name a Python that has it"
    if status == -signal.SIGKILL:
        return "killed, most likely for want of memory: use a smaller batch"
    return f"exit status {status}: {last}"
