"""Every test runs on eight fake CPU devices and, unless it asks for a real model, offline."""

import gc
import importlib.metadata
import json
import os
import shutil
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # tiny models: compiling is the cost
if importlib.metadata.version("jaxlib").startswith("0.10."):  # later ones lack the flag
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"  # halves that cost
os.environ["OMP_WAIT_POLICY"] = "passive"  # spinning threads of PyTorch starve the other worker
os.environ["HF_DATASETS_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["NO_GCE_CHECK"] = "true"

import hypothesis
import pytest

gc.set_threshold(50_000)  # as the command line does
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("needs ../shared")
    return path


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    """The folder of a tiny random Llama, and transformers' copy of it."""
    from tests import tiny

    folder = tmp_path_factory.mktemp("llama")
    return folder, tiny.save(folder)


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    from tests import tiny

    tiny.save_teacher(folder := tmp_path_factory.mktemp("teacher"))
    return folder


def write_questions(path, questions, answers):
    rows = [{"question": q.text, **answer} for q, answer in zip(questions, answers, strict=False)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="session")
def job(teacher, tmp_path_factory):
    """The command line of a small job on files, as a function of the workdir and changed fields.

    Its tiny teacher mostly says "The answer is 3." and otherwise 4.
    """
    from semicot_jax.data.generated import generate

    folder, questions = tmp_path_factory.mktemp("job"), generate(40, 1, "job")
    worked = [{"answer": "3", "chain": "The answer is 3."}] * 5
    gold = [{"answer": answer} for answer in "334" * 9]
    defaults = {
        "compilation_cache": folder / "cache",
        "model.name": teacher,
        "data.labeled": write_questions(folder / "labeled.jsonl", questions[:5], worked),
        "data.unlabeled": write_questions(folder / "pool.jsonl", questions[5:27], gold),
        "data.test": write_questions(folder / "test.jsonl", questions[27:33], gold),
        "data.num_validation": 2,
        "demonstrations.num_labeled": 2,
        "demonstrations.num_pseudo": 1,
        "sampling.num_chains": 4,
        "sampling.batch_size": 8,
        "sampling.max_new_tokens": 12,
        "evaluation.arms": "few_shot",
        "train.steps": 0,
        "train.batch_size": 4,
        "train.checkpoint_every": 2,
        "train.controls": "",
    }

    def arguments(workdir, changes=None):
        fields = defaults | (changes or {})
        overrides = [f"--config.{name}={value}" for name, value in fields.items()]
        return ["--config=custom", f"--workdir={workdir}", *overrides]

    arguments.defaults = defaults
    return arguments


@pytest.fixture
def hub(teacher, tmp_path, monkeypatch):
    """Serves the tiny teacher under any hub name, as the commit `hub.commit`.

    `hub.files` lists the files that were downloaded.
    """

    def snapshot_download(name, revision, allow_patterns):
        (folder := tmp_path / "hub" / snapshot_download.commit).mkdir(parents=True, exist_ok=True)
        for path in (path for pattern in allow_patterns for path in teacher.glob(pattern)):
            shutil.copy(path, folder)
            snapshot_download.files.append(path.name)
        return str(folder)

    snapshot_download.commit, snapshot_download.files = "c0ffee", []
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return snapshot_download
