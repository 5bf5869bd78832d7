"""The whole job against `transformers serve`, which ignores `n` and has no log-probabilities."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from semicot_jax.main import main
from tests.outputs import chains, results, rows

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = Path(sys.executable).with_name("transformers")
    options = f"--host=127.0.0.1 --port={port} --device=cpu --dtype=float32"
    with subprocess.Popen([program, "serve", NAME, *options.split()], process_group=0) as process:
        try:
            deadline = time.monotonic() + 600
            while not is_up(f"http://127.0.0.1:{port}/health"):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the model runs in a process of its own


def is_up(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


@pytest.mark.slow
def test_the_whole_job_runs_and_then_needs_no_request(job, address, teacher, tmp_path):
    labeled = tmp_path / "labeled.csv"
    labeled.write_text(
        "question,chain,answer\n"
        "What is 2 + 2?,2 + 2 = 4. The answer is 4.,4\n"
        "What is 5 + 1?,5 + 1 = 6. The answer is 6.,6\n"
    )
    (pool := tmp_path / "pool.csv").write_text(
        "question\nWhat is 1 + 2?\nWhat is 3 + 4?\nWhat is 4 + 4?\nWhat is 37 times 59?\n"
    )
    (test := tmp_path / "test.csv").write_text("question,answer\nWhat is 3 + 3?,6\n")
    changes = {"model.name": NAME, "model.server": address, "train.student": teacher}
    changes |= {"data.labeled": labeled, "data.unlabeled": pool, "data.test": test}
    changes |= {"data.num_validation": 0, "gate.max_entropy": 0.6, "train.steps": 2}
    changes |= {"sampling.num_chains": 3, "sampling.max_new_tokens": 24}
    changes |= {"evaluation.arms": "few_shot,semicot_demos", "demonstrations.strategy": "random"}
    run = tmp_path / "run"
    assert main(job(run, changes)) == 0

    found, stored = results(run), chains(run)
    assert [len(texts) for _, texts in stored] == [3] * 4
    assert any(len(set(texts)) > 1 for _, texts in stored)
    kept = {row["question"]: row["answer"] for row in rows(run / "selected.jsonl")}
    assert kept.items() & {
        ("What is 1 + 2?", "3"),
        ("What is 3 + 4?", "7"),
        ("What is 4 + 4?", "8"),
    }
    assert found["arms"].keys() == {"few_shot", "semicot_demos", "semicot"}
    assert found["cost"]["server"]["completion_tokens"] > 4 * 3
    assert (run / "export/model.safetensors").exists()

    assert main(job(run, changes)) == 0
    assert (results(run)["cost"]["server"], chains(run)) == ({}, stored)
