"""The whole job with its workdir, its model and its compilation cache in a bucket."""

import json

import pytest

from semicot_jax.model.pretrained import open_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("hosts", [1, 2])
def test_the_job_trains_and_resumes_without_sampling(server, model, python, monkeypatch, hosts):
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

    def run():
        python(
            *("-m", "semicot_jax.main", "--config=quickstart", "--workdir=gs://bucket/run"),
            f"--config.model.name={model}",
            "--config.compilation_cache=gs://bucket/cache",
            *("--config.train.steps=2", "--config.train.controls="),
            *("--config.data.num_test=0", "--config.data.num_unlabeled=2"),
            "--config.sampling.max_new_tokens=4",
            hosts=hosts,
        )
        return json.loads(server.objects["run/results.json"].data)

    def saved():
        return server.under("run/chains/") | server.under("run/checkpoints/")

    first, before = run(), saved()
    assert first["cost"]["useful_tokens"] > 0
    assert any(name.endswith("/2/commit_success.txt") for name in before)
    student = server.objects["run/export/model.safetensors"].data
    server.downloads.clear()

    second = run()
    assert second["cost"]["useful_tokens"] == 0
    assert second["gate"] == first["gate"]
    assert saved() == before  # with their generations: nothing was written again
    assert server.objects["run/export/model.safetensors"].data == student
    assert any(name.startswith("cache/") for name, _ in server.downloads)
    assert not [name for name in server.objects if name.endswith((".partial", ".lock"))]
    assert open_model("gs://bucket/run/export").arch == open_model(model).arch
