"""What the preview says of data, lengths, sweeps and hours. No model samples here."""

import json
import shutil

import pytest

import semicot_jax
from semicot_jax import config
from semicot_jax.data.generated import generate
from semicot_jax.errors import UserError
from semicot_jax.planning.preview import lengths
from semicot_jax.workflows.preview_trials import planned_trials
from semicot_jax.workflows.trials import trials
from tests import tiny
from tests.conftest import write_questions


@pytest.fixture
def preview(job, tmp_path, capsys):
    """Previews the small job with some changes, and returns the figures and the printed text."""

    def run(changes):
        swept = {name.removeprefix("sweep.grid.") for name in changes}
        fields = {name: value for name, value in job.defaults.items() if name not in swept}
        fields |= {"workflow": "preview", **changes}
        results = semicot_jax.run("custom", tmp_path / "run", fields)
        assert json.loads((tmp_path / "run/results.json").read_text()) == results
        return results["preview"], capsys.readouterr().out

    return run


def rows(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_it_needs_neither_weights_nor_the_devices(preview, teacher, tmp_path):
    shutil.copytree(teacher, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    (tmp_path / "model/model.safetensors").mkdir()  # reading it would fail
    fields = {"model.name": tmp_path / "model", "mesh.model": 16, "mesh.fsdp": 16, "train.steps": 4}
    assert preview(fields)[0]["budget"]["steps"]["pool"]["chains"] == 22 * 4


def test_it_downloads_no_weights(preview, hub):
    preview({"model.name": "some/teacher", "train.student": "some/student", "train.steps": 4})
    assert "tokenizer.json" in hub.files and not any("safetensors" in name for name in hub.files)


def test_the_student_has_its_own_tokenizer(preview, tmp_path):
    tiny.config("llama").save_pretrained(folder := tmp_path / "student")
    tiny.tokenizer(300).save_pretrained(folder)
    found = preview({"train.student": folder, "train.steps": 4})[0]
    for part in (found["prompts"]["student"], found["training_example"]["masked"]):
        own, other = (tiny.tokenizer(n).tokenize(part["text"]) for n in (300, 360))
        assert part["tokens"] == len(own) != len(other)


def test_it_shows_how_gold_was_read_and_keeps_it_out_of_prompts(preview, tmp_path):
    labeled = rows(
        tmp_path / "labeled.jsonl",
        {"question": "Ring \x1b[2J\a\r\u202e?", "answer": "1,200.50", "chain": "It is 1200.5."},
        {"question": "Two?", "answer": "2", "chain": "The answer is 5."},
        {"question": "Tested?", "answer": "2"},
    )
    test = rows(tmp_path / "test.jsonl", {"question": "Tested?", "answer": "7171", "chain": "7171"})
    pool = rows(tmp_path / "pool.jsonl", {"question": "Pooled?", "answer": "8181", "chain": "8181"})
    files = {"data.labeled": labeled, "data.test": test, "data.unlabeled": pool}
    found, text = preview(files | {"data.num_validation": 0, "train.steps": 4})
    assert found["gold"]["forms"][0] == {"written": "1,200.50", "read": "1200.5", "count": 1}
    assert "line 2: the chain says 5, and the gold answer is 2." in text
    assert "Removed 1 labeled question found among the test questions." in text
    assert not found["splits"]["can_certify"] and "Cannot certify 90%" in text
    shown = json.dumps([found["prompts"], found["training_example"]]).replace(str(tmp_path), "")
    assert "7171" not in shown and "8181" not in shown
    assert r"Ring \x1b[2J\x07\r\u202e?" in text and text.replace("\n", "").isprintable()


def test_it_counts_the_classes(preview, tmp_path):
    answers = [{"answer": answer} for answer in ["True", "yes", "no", "Y", "yes"]]
    labeled = write_questions(tmp_path / "labeled.jsonl", generate(5, 1, "classes"), answers)
    pool = rows(tmp_path / "pool.jsonl", {"question": "Is it?"})
    files = {"data.labeled": labeled, "data.test": "", "data.unlabeled": pool}
    found = preview(files | {"data.answer_type": "yes_no", "data.num_validation": 0})[0]
    assert found["gold"]["classes"] == {
        "yes": {"labeled": 4, "demonstrations": 1},
        "no": {"labeled": 1, "demonstrations": 1},
    }


def test_it_finds_what_is_too_long_in_a_sampled_pool(preview, tmp_path, monkeypatch):
    monkeypatch.setattr(lengths, "SAMPLE", 10)
    questions = [{"question": question.text} for question in generate(300, 1, "long")]
    pool = rows(tmp_path / "pool.jsonl", *questions, {"question": "x y " * 1000})
    found, text = preview({"data.unlabeled": pool, "train.steps": 4, "train.max_length": 8})
    assert "pool.jsonl, line 301: its prompt of" in text
    assert "would leave out 3 of the 3 labeled examples" in text
    assert found["budget"]["steps"]["pool"]["prompts_sampled"] and "from a sample" in text


def test_imported_chains_need_no_teacher(preview, teacher, tmp_path):
    sampled = ["The answer is 6.", "So the answer is 6."]
    chains = rows(tmp_path / "chains.jsonl", {"question": "Six?", "chains": sampled})
    fields = {"data.chains": chains, "data.unlabeled": "", "evaluation.arms": "", "train.steps": 4}
    found = preview(fields | {"model.name": tmp_path / "absent", "train.student": teacher})[0]
    assert [*found["budget"]["steps"]] == ["validation", "arms", "student"]
    assert [*found["prompts"]] == ["student", "follow_up"]
    found = preview(fields | {"data.labeled": "", "data.num_validation": 0})[0]
    assert found["training_example"]["learned"]["text"].partition("<|")[0] in sampled


@pytest.mark.parametrize(
    ("grid", "pools", "students", "controls"),
    [
        ({"gate.max_entropy": "0,0.3", "sampling.num_chains": "2,4"}, 1, 4, 1),
        ({"train.learning_rate": "1e-4,1e-3"}, 1, 2, 2),
        ({"sampling.temperature": "0.5,1", "sampling.batch_size": "8,16"}, 2, 2, 1),
        ({"train.method": "semicot,uda", "train.rounds": "1,9"}, 1, 2, 1),  # 9 exceed the steps
    ],
)
def test_trials_share_pools_and_controls(preview, grid, pools, students, controls):
    fields = {f"sweep.grid.{name}": values for name, values in grid.items()}
    fields |= {"train.steps": 4, "train.controls": "supervised", "sweep.seeds": "0,1,2,3,4"}
    budget = preview(fields)[0]["budget"]
    steps = budget["steps"]
    assert (steps["pool"]["draws"], steps["pool"]["chains"]) == (5 * pools, 5 * pools * 22 * 4)
    assert (steps["student"]["students"], steps["controls"]["students"]) == (
        5 * students,
        5 * controls,
    )
    assert budget["failing"] == (10 if "train.rounds" in grid else 0)


@pytest.mark.parametrize(("steps", "controls"), [(4, 1), (None, 2)])
def test_a_control_is_shared_only_if_its_steps_do_not_follow_the_gate(preview, steps, controls):
    fields = {"train.steps": steps, "train.controls": "ungated", "sweep.seeds": "0"}
    budget = preview(fields | {"sweep.grid.gate.max_entropy": "0,0.3"})[0]["budget"]
    assert budget["steps"]["controls"]["students"] == controls


@pytest.mark.parametrize("has_reference", [False, True])
def test_trials_have_the_settings_of_the_sweep(has_reference, tmp_path):
    grid = {"train.steps": "8,16", "sampling.early_stop": "auto,esc", "data.difficulty": "1,2"}
    loaded = config.load("quickstart", {f"sweep.grid.{name}": grid[name] for name in grid})
    loaded.model.name = str(tmp_path)  # a hub model would be asked for its recorded prompt
    if has_reference:
        loaded.train.checkpoint_every = loaded.train.get_ref("steps") // 4
    planned = {trial.name: trial.settings() for trial in planned_trials(loaded)[0]}
    assert planned == {trial.name: trial.settings() for trial in trials(loaded)}


def test_hours_follow_the_benchmark(preview, tmp_path):
    timing = {"prefix_tokens": 0, "num_chains": 4, "tokens_per_second": 1, "useful_tokens": 50}
    timing |= {"decode_seconds": 10, "prompt_tokens": 80, "prefill_seconds": 2}
    benchmark = {"model": "other", "dtype": "float32", "new_tokens": 12, "training": []}
    benchmark |= {"hardware": {"device": "cpu", "devices": 1}}
    benchmark["sampling"] = [timing, timing | {"num_chains": 64, "decode_seconds": 1}]
    rows(tmp_path / "results.json", {"benchmark": benchmark})
    found, text = preview({"preview.benchmark": tmp_path, "train.steps": 4})
    total = found["budget"]["total"]
    for kind in ("most", "expected"):
        seconds = total["prompt_tokens"] / 40 + total[f"{kind}_chain_tokens"] / 5
        assert total[f"{kind}_hours"] == pytest.approx(seconds / 3600, rel=1e-3)
    assert "timed another model" in text and "leave out lora training" in text


@pytest.mark.parametrize("content", [None, b"\xff", b"[]", b'{"gate": null}', b'{"benchmark": 3}'])
def test_a_wrong_benchmark_is_refused(preview, tmp_path, content):
    if content:
        (tmp_path / "results.json").write_bytes(content)
    with pytest.raises(UserError, match=r"preview\.benchmark: .*results\.json (holds no|does not)"):
        preview({"preview.benchmark": tmp_path})
