"""Every test runs on eight fake CPU devices and, unless it asks for a real model, offline."""

import os
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # tiny models: compiling is the cost
os.environ["HF_DATASETS_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["NO_GCE_CHECK"] = "true"

import hypothesis
import pytest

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
