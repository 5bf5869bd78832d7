"""Tests what a resumed job loads from JAX's real cache, with a simulated platform and hosts."""

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from semicot_jax.runtime import compilation_cache
from tests.buckets.conftest import server  # noqa: F401

FIRST_HOST, SECOND_HOST, ALL = slice(0, 4), slice(4, 8), slice(0, 8)
BUCKET = "gs://bucket/cache"
OPTIONS = (
    "jax_compilation_cache_dir",
    "jax_persistent_cache_min_compile_time_secs",
    "jax_persistent_cache_enable_xla_caches",
)


@pytest.fixture
def start(monkeypatch):
    """Starts a job as the process that writes. Returns whether its program came from the cache."""
    before, events = {name: getattr(jax.config, name) for name in OPTIONS}, []
    monkeypatch.setattr(compilation_cache, "_MIN_COMPILE_SECONDS", 0)

    def note(event, **_):
        events.append(event)

    def start(folder, platform, processes, own=FIRST_HOST, mesh=ALL):
        with monkeypatch.context() as patch:
            patch.setattr(jax, "default_backend", lambda: platform)
            patch.setattr(jax, "process_count", lambda: processes)
            patch.setattr(jax, "local_devices", lambda: jax.devices()[own])
            compilation_cache.configure(str(folder))
        events.clear()
        sharding = NamedSharding(Mesh(np.array(jax.devices()[mesh]), "x"), PartitionSpec("x"))
        doubled = jax.jit(lambda x: 2 * x, in_shardings=sharding)(np.arange(8))
        assert doubled.tolist() == list(range(0, 16, 2))
        return "/jax/compilation_cache/cache_hits" in events

    jax.monitoring.register_event_listener(note)
    yield start
    jax.monitoring.unregister_event_listener(note)
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


@pytest.mark.parametrize(("platform", "processes"), [("tpu", 1), ("gpu", 1), ("cpu", 2)])
def test_one_process_or_cpus_resume_from_the_cache(start, tmp_path, platform, processes):
    assert [start(tmp_path, platform, processes) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("platform", ["tpu", "gpu"])
def test_several_processes_leave_a_warm_folder_alone(start, tmp_path, capsys, platform):
    start(tmp_path, platform, 1)
    entries = set(tmp_path.iterdir())
    assert entries
    assert not start(tmp_path, platform, 2)
    assert not start(tmp_path, platform, 2, own=SECOND_HOST, mesh=slice(4, 6))
    assert set(tmp_path.iterdir()) == entries
    assert "use no compilation cache" in capsys.readouterr().err


def test_several_processes_ignore_a_folder_that_jax_was_given(start, tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    reset_cache()
    assert [start("", "gpu", processes) for processes in (1, 1, 2)] == [False, True, False]


@pytest.mark.usefixtures("server")
class TestInABucket:
    def test_several_gpu_processes_load_nothing(self, start):
        assert [start(BUCKET, "gpu", processes) for processes in (1, 1, 2, 2)] == [0, 1, 0, 0]

    def test_every_tpu_host_loads_what_the_host_of_chip_0_wrote(self, start):
        hits = [start(BUCKET, "tpu", 2, own) for own in (FIRST_HOST, FIRST_HOST, SECOND_HOST)]
        assert hits == [False, True, True]

    def test_a_tpu_mesh_without_chip_0_is_never_loaded(self, start):
        start(BUCKET, "tpu", 1, mesh=SECOND_HOST)  # a job that stores such a program
        hits = [start(BUCKET, "tpu", 2, own=SECOND_HOST, mesh=SECOND_HOST) for _ in range(2)]
        assert hits == [False, False]
