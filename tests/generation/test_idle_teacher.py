"""A teacher is opened, downloaded and checked for size only as far as it has work to do."""

import json

from semicot_jax.generation import local
from semicot_jax.main import main
from tests.outputs import results
from tests.selecting import line, write

POOL_ONLY = {"data.test": "", "data.num_validation": 0}


def imported(tmp_path):
    lines = [line(3, 3, 3, question=f"How many in box {n}?") for n in range(4)]
    return POOL_ONLY | {"data.unlabeled": "", "data.chains": write(tmp_path / "in.jsonl", lines)}


def test_a_student_learns_imported_chains_without_the_teacher(job, hub, teacher, tmp_path):
    changes = {"model.name": "some/teacher", "train.student": teacher, "train.steps": 1}
    assert main(job(tmp_path / "run", imported(tmp_path) | changes)) == 0
    assert hub.files == []
    assert results(tmp_path / "run")["train"]["unlabeled_used"] == 3 / 4
    record = json.loads((tmp_path / "run/config.json").read_text())
    assert (record["model_revision"], len(record["student_revision"])) == (None, 40)


def test_a_sweep_without_the_teacher_knows_its_finished_trials(job, hub, tmp_path, capsys):
    changes = {"model.name": "some/teacher", "sweep.grid.gate.max_entropy": "0,0.5"}
    for trials in (2, 0):
        assert main(job(tmp_path / "run", imported(tmp_path) | changes)) == 0
        assert capsys.readouterr().err.count("Trial ") == trials
    assert hub.files == []


def test_cached_chains_need_neither_weights_nor_memory(job, hub, tmp_path, monkeypatch, capsys):
    changes = POOL_ONLY | {"model.name": "some/teacher", "data.num_unlabeled": 2}
    assert main(job(tmp_path / "run", changes)) == 0
    assert "model.safetensors" in hub.files
    hub.files.clear()
    monkeypatch.setattr(local, "free_bytes", lambda mesh: 0)
    assert main(job(tmp_path / "run", changes | {"gate.max_entropy": 0.5})) == 0
    assert main(job(tmp_path / "run", changes | {"sampling.num_chains": 5})) == 2
    assert "Choose a smaller model.name" in capsys.readouterr().err
    assert "model.safetensors" not in hub.files


def test_a_teacher_that_only_answers_the_test_is_checked_before_results_are_replaced(
    job, hub, tmp_path, monkeypatch, capsys
):
    run, changes = tmp_path / "run", imported(tmp_path) | {"data.test": job.defaults["data.test"]}
    assert main(job(run, changes | {"model.name": "some/teacher"})) == 0
    assert json.loads((run / "config.json").read_text())["model_revision"] == hub.commit
    monkeypatch.setattr(local, "free_bytes", lambda mesh: 0)
    assert main(job(run, changes | {"model.name": "some/teacher"})) == 0
    before, hub.commit = results(run), "another"
    for name, message in [("/nowhere", "no readable config.json"), ("too/large", "GiB per device")]:
        assert main(job(run, changes | {"model.name": name})) == 2
        assert message in capsys.readouterr().err
        assert results(run) == before
