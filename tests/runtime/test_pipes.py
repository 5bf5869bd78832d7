"""A reader that has left changes neither what a command does nor its exit status."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.outputs import results

MAIN = ("-m", "semicot_jax.main")


def run(*arguments, closed):
    """Returns the exit status, and what was printed on the stream that is still open."""
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | dict.fromkeys(
        closed, writing
    )
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    process = subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parents[2], env=buffered, **streams
    )
    os.close(writing)
    return process.returncode, (process.stdout or b"") + (process.stderr or b"")


@pytest.mark.parametrize("flag", ["--fields", "--help"])  # longer and shorter than the buffer
def test_printing_into_a_closed_pipe(flag):
    assert run(*MAIN, flag, closed=["stdout"]) == (0, b"")


def test_an_error_keeps_its_status():
    assert run(*MAIN, "--no-such-flag", closed=["stderr"]) == (2, b"")


@pytest.mark.slow
def test_a_job_goes_on_to_its_results(job, tmp_path):
    command = *MAIN, *job(tmp_path, {"data.test": "", "data.num_unlabeled": 2})
    assert run(*command, closed=["stdout", "stderr"])[0] == 0
    assert results(tmp_path)["cost"]["chains"] == 2 * 4


def test_a_launcher_is_as_calm():
    command = "-m", "launch.local", "--processes=2", "--cpu-devices=1", "--dry-run", "--"
    assert run(*command, "--config=quickstart", "--workdir=w", closed=["stdout"]) == (0, b"")
    assert run(*command, "--config=quickstart", closed=["stderr"])[0] == 2
