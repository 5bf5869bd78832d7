"""The whole job on GSM8K with an accelerator's kernels interpreted, beside the plain path."""

import functools
import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from semicot_jax.data.benchmarks import read_benchmark
from semicot_jax.records import Question
from tests import tiny
from tests.outputs import chains, losses, results

FIELDS = {
    "compilation_cache": "",
    "data.num_labeled": 2,
    "data.num_unlabeled": 4,
    "data.num_test": 1,
    "demonstrations.num_labeled": 1,
    "sampling.num_chains": 2,
    "sampling.max_new_tokens": 9,
    "sampling.follow_up": False,
    "sampling.batch_size": 4,
    "sampling.temperature": 1.0,
    "evaluation.arms": "",
    "train.steps": 2,
    "train.batch_size": 2,
    "train.controls": "",
}


@pytest.fixture(scope="module")
def job(shared, tmp_path_factory):
    """Runs with a value of `model.kernels`, in a process with one device. Returns the workdir."""
    folder = tmp_path_factory.mktemp("gsm8k")
    sizes = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}
    path = shared / "data/benchmarks/gsm8k"
    problems = [Question(0, q.text[-100:]) for q in read_benchmark("gsm8k", str(path))[0][:400]]
    tiny.save_teacher(folder / "model", problems, max_position_embeddings=4096, **sizes)
    fields = FIELDS | {"model.name": folder / "model", "data.path": path}

    @functools.cache
    def run(kernels):
        overrides = [f"--config.{k}={v}" for k, v in (fields | {"model.kernels": kernels}).items()]
        command = ["-m", "semicot_jax.main", "--config=gsm8k", f"--workdir={folder / kernels}"]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
        subprocess.run([sys.executable, *command, *overrides], env=environment, check=True)
        return folder / kernels

    return run


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["tpu", "gpu"])
def test_the_kernels_give_the_plain_paths_chains_and_losses(job, platform):
    if platform == "gpu" and jax.__version_info__ < (0, 12):
        pytest.skip("the GPU kernel's interpreter needs JAX 0.12")
    plain, fused = job("off"), job(f"interpret_{platform}")
    used = {row["kernel"] for row in results(fused)["kernels"] if row["used"]}
    assert used == {f"{platform} {use}" for use in ("decode", "prefill", "training")}
    assert not any(row["used"] for row in json.loads((plain / "kernels.json").read_text()))
    for pattern in ("*.jsonl", "semicot-*/*.jsonl"):  # the teacher's, and the student's
        assert chains(fused, pattern) == chains(plain, pattern) != []
    assert len({text for _, texts in chains(plain) for text in texts}) > 1
    assert results(fused)["gate"]["accepted"] == results(plain)["gate"]["accepted"] > 0
    np.testing.assert_allclose(losses(fused), losses(plain), rtol=1e-4)
