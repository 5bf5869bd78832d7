import shutil
from xml.etree import ElementTree

import pytest

from semicot_jax.main import main
from tests.outputs import results

SMALL = {
    "compilation_cache": "",
    "data.difficulty": 1,
    "sampling.num_chains": 2,
    "sampling.batch_size": 2,
    "sampling.max_new_tokens": 6,
    "benchmark.new_tokens": 6,
    "benchmark.shots": 1,
    "benchmark.batch_sizes": "",
    "benchmark.num_chains": "",
    "benchmark.repeats": 2,
    "benchmark.pool_questions": 0,
    "benchmark.training": "",
    "benchmark.training_length": 16,
    "train.microbatch_tokens": 16,
}


def benchmark(workdir, fields):
    overrides = [f"--config.{name}={value}" for name, value in (SMALL | fields).items()]
    return main(["--config=benchmark", f"--workdir={workdir}", *overrides])


@pytest.mark.slow
def test_the_metrics_fit_each_other_with_random_weights(tiny_llama, tmp_path, capsys):
    model = tmp_path / "<b>&"
    shutil.copytree(tiny_llama[0], model, ignore=shutil.ignore_patterns("*.safetensors"))
    fields = {"model.name": model, "benchmark.random_weights": True, "benchmark.trace": True}
    fields |= {"benchmark.num_chains": 1, "benchmark.training": "lora"}
    fields |= {"benchmark.pool_questions": 8, "benchmark.early_stops": "lossless"}
    fields |= {"peers.names": "llama.cpp", "peers.llama_bench": tmp_path / "nothing"}
    assert benchmark(tmp_path / "run", fields) == 0
    found = results(tmp_path / "run")
    points = found["benchmark"]["sampling"]
    assert [(p["num_chains"], p["questions"]) for p in points] == [(2, 8), (1, 16)]
    for point in points:  # eight devices, with two rows each
        assert (point["useful_tokens"], point["chains"], point["occupancy"]) == (8 * 2 * 6, 16, 1)
        assert point["tokens_per_second"] == pytest.approx(6 * point["chains_per_second"])
        assert point["seconds"] == pytest.approx(point["prefill_seconds"] + point["decode_seconds"])
        assert min(point["roofline_share"], point["compile_seconds"], point["peak_bytes"]) > 0
    assert found["benchmark"]["pool"][0]["chains"] < 16
    assert min(found["benchmark"]["training"][0]["mfu"], *found["roofline"].values()) > 0
    assert "llama.cpp gave no timing" in capsys.readouterr().out
    assert list((tmp_path / "run/trace").rglob("*.xplane.pb"))
    texts = list(ElementTree.parse(tmp_path / "run/throughput.svg").getroot().itertext())
    assert {f"Tokens per second: {model}", f"{points[1]['tokens_per_second']:,.0f}"} <= set(texts)


@pytest.mark.slow
def test_baselines_are_timed_on_the_same_work(tiny_llama, tmp_path):
    fields = {"model.name": tiny_llama[0], "peers.names": "transformers,pytorch"}
    assert benchmark(tmp_path, fields | {"benchmark.training": "full"}) == 0
    found = results(tmp_path)["benchmark"]
    for ours in (*found["sampling"], *found["training"]):
        (theirs,) = ours["peers"].values()
        assert theirs["ratio"] == ours["tokens_per_second"] / 8 / theirs["tokens_per_second"]


def test_more_shots_than_examples_are_refused(tmp_path, capsys):
    assert benchmark(tmp_path, {"benchmark.shots": 9}) == 2
    assert "benchmark.shots" in capsys.readouterr().err
