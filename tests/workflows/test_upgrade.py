"""A workdir keeps its prompts, students and defaults under a release that reads chains otherwise.

tests/workflows/test_stored.py does the same with workdirs that the released code writes.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from semicot_jax import config
from semicot_jax.main import main
from semicot_jax.training.checkpoints import Checkpoints
from tests.outputs import chains, results, rows
from tests.upgrading import first_shown, upgrade, without_chains

WEIGHTS = "export/model.safetensors"
NOTE = "The semicot student is kept from an earlier release"


@pytest.fixture(scope="module")
def fields(job, tmp_path_factory):
    return without_chains(job, tmp_path_factory.mktemp("labeled")) | {
        "data.num_validation": 0,
        "data.num_unlabeled": 12,
        "evaluation.arms": "semicot_demos",
        "demonstrations.strategy": "random",
        "demonstrations.rationalize": False,  # as in the releases that these workdirs stand for
        "demonstrations.cover_classes": False,
        "model.thinking": "legacy",
        "train.steps": 4,
        "train.controls": "supervised",
    }


@pytest.fixture(scope="module")
def finished(job, fields, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    assert main(job(workdir, fields)) == 0
    return workdir


@pytest.fixture(scope="module")
def two_rounds(job, tmp_path_factory):
    """Fields of a job in which every reader gives the first round the same pseudo-labels."""
    path = tmp_path_factory.mktemp("chains") / "chains.jsonl"
    pool = rows(job.defaults["data.unlabeled"])[:8]
    path.write_text("\n".join(json.dumps(q | {"chains": ["It is 3.", "So 3."]}) for q in pool))
    data = {"data.chains": path, "data.unlabeled": "", "data.test": "", "data.num_validation": 0}
    return data | {"train.steps": 4, "train.rounds": 2, "train.checkpoint_every": 1}


@pytest.fixture(scope="module")
def interrupted(job, two_rounds, tmp_path_factory):
    """A run that stopped within its second round."""
    workdir, save = tmp_path_factory.mktemp("interrupted"), Checkpoints.save

    def save_until_step_3(self, states, progress):
        if progress.step > 3:
            raise KeyboardInterrupt
        save(self, states, progress)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_until_step_3)
        assert main(job(workdir, two_rounds)) == 130
    return workdir


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def unpin(workdir):
    """Leaves the files that a release without pins writes."""
    for folder in list(workdir.glob("**/pinned")):
        shutil.rmtree(folder)
    for path in (workdir / "config.json", *workdir.glob("trials/*/config.json")):
        record, written = json.loads(path.read_text()), path.stat().st_mtime
        del record["code"]
        path.write_text(json.dumps(record))
        os.utime(path, (written - 1, written - 1))


def same(name, *workdirs):
    return len({(workdir / name).read_bytes() for workdir in workdirs}) == 1


@pytest.mark.parametrize("prepare", [lambda _: None, unpin], ids=["pinned", "migrated"])
def test_prompts_and_students_are_kept(copy, finished, job, fields, prepare, monkeypatch, capsys):
    prepare(copy)
    upgrade(monkeypatch, first_shown(finished))
    for _ in range(2):
        assert main(job(copy, fields | {"train.keep_checkpoints": 3})) == 0
        found, before = results(copy), results(finished)
        assert found["cost"]["chains"] == 0
        assert found["gate"]["accepted"] > before["gate"]["accepted"]
        for name in (WEIGHTS, "demonstrations.jsonl", "metrics/supervised.jsonl"):
            assert same(name, copy, finished)
        assert NOTE in found["train"].pop("note")
        assert "supervised" in found["train"]["controls"]["supervised"].pop("note")
        assert found["train"] == before["train"]
        printed = "".join(capsys.readouterr())
        assert printed.count(NOTE) == 1
        assert "learns from" not in printed
        assert NOTE in (copy / "report.html").read_text()
    assert not (copy / "replaced").exists()


def test_without_pins_that_reader_would_refuse_the_pool(copy, job, fields, monkeypatch, capsys):
    shutil.rmtree(copy / "pinned")
    upgrade(monkeypatch, first_shown(copy))
    assert main(job(copy, fields)) == 2
    assert "another prompt" in capsys.readouterr().err


def test_the_same_reader_needs_no_note(copy, finished, job, fields):
    unpin(copy)
    assert main(job(copy, fields)) == 0
    assert results(copy) | {"cost": 0} == results(finished) | {"cost": 0}


@pytest.mark.parametrize("cause", ["setting", "note", "damage"])
def test_a_student_is_trained_anew_and_the_export_survives(
    copy, finished, job, fields, cause, monkeypatch
):
    upgrade(monkeypatch)
    (checkpoints,) = copy.glob("checkpoints/semicot-*")
    if cause != "setting":
        shutil.rmtree(checkpoints if cause == "note" else checkpoints / "4")
    changes = {"gate.audit": "off"} if cause == "setting" else {}
    assert main(job(copy, fields | changes | {"data.test": ""})) == 0
    found = results(copy)
    assert "note" not in found["train"]
    assert found["train"]["rounds"][0]["kept"] == found["gate"]["coverage"]
    assert rows(copy / "metrics/semicot.jsonl")[0] != rows(finished / "metrics/semicot.jsonl")[0]
    assert not same(WEIGHTS, copy, finished)
    (aside,) = copy.glob("replaced/*")
    assert same(WEIGHTS, aside, finished)


def test_other_labeled_examples_are_still_refused(copy, job, fields, monkeypatch, capsys):
    unpin(copy)
    upgrade(monkeypatch)
    assert main(job(copy, fields | {"demonstrations.num_labeled": 3})) == 2
    assert "another prompt" in capsys.readouterr().err
    assert main(job(copy, fields)) == 0
    assert NOTE in results(copy)["train"]["note"]


def test_a_run_killed_in_the_pool_keeps_its_prompt(finished, job, fields, tmp_path, monkeypatch):
    shutil.copytree(finished / "chains", tmp_path / "chains")
    shard = min((tmp_path / "chains").glob("*.jsonl"))
    shard.write_text("".join(shard.read_text().splitlines(keepends=True)[1:]))
    started = json.loads((finished / "config.json").read_text())
    started = {name: started[name] for name in ("format_version", "config", "versions")}
    (tmp_path / "config.json").write_text(json.dumps(started))
    upgrade(monkeypatch, first_shown(finished))
    assert main(job(tmp_path, fields | {"train.steps": 0, "data.test": ""})) == 0
    assert results(tmp_path)["cost"]["chains"] == 4
    assert chains(tmp_path) == chains(finished)


@pytest.mark.parametrize("config_is_newer", [False, True])
def test_without_results_only_a_student_of_the_stored_config_is_kept(
    copy, job, fields, config_is_newer, monkeypatch
):
    unpin(copy)
    (copy / "results.json").unlink()
    if config_is_newer:  # a run with other settings was killed before its first checkpoint
        fields = fields | {"gate.audit": "off"}
        text = (copy / "config.json").read_text()
        (copy / "config.json").write_text(text.replace("after_vote", "off"))
    upgrade(monkeypatch)
    assert main(job(copy, fields | {"data.test": ""})) == 0
    assert ("note" in results(copy)["train"]) is not config_is_newer


@pytest.mark.parametrize("prepare", [lambda _: None, unpin], ids=["pinned", "migrated"])
def test_editing_a_users_filter_trains_anew(copy, job, fields, prepare, tmp_path, monkeypatch):
    module = tmp_path / "upgraded_filter.py"
    module.write_text("from semicot_jax.methods.filters import entropy\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, module.stem, raising=False)
    fields = fields | {"train.gate": f"{module.stem}:entropy", "data.test": ""}
    assert main(job(copy, fields)) == 0
    prepare(copy)
    edited = shutil.copytree(copy, tmp_path / "edited")
    upgrade(monkeypatch)
    assert main(job(copy, fields)) == 0
    assert NOTE in results(copy)["train"]["note"]
    module.write_text(module.read_text() + "# edited\n")
    del sys.modules[module.stem]
    assert main(job(edited, fields)) == 0
    assert "note" not in results(edited)["train"]


@pytest.mark.parametrize("reads_otherwise", [False, True])
@pytest.mark.parametrize("hashed", [False, True])
def test_an_interrupted_round_never_mixes_labels(
    job, two_rounds, interrupted, reads_otherwise, hashed, tmp_path, monkeypatch, capsys
):
    workdir = shutil.copytree(interrupted, tmp_path / "run")
    for path in () if hashed else workdir.glob("checkpoints/*/*/progress/metadata"):
        path.write_text(re.sub(r'"examples": "\w+", ', "", path.read_text()))
    if reads_otherwise:
        upgrade(monkeypatch)
    before = rows(workdir / "metrics/semicot.jsonl")
    assert main(job(workdir, two_rounds)) == 0
    assert ("starts again" in "".join(capsys.readouterr())) is reads_otherwise
    assert (rows(workdir / "metrics/semicot.jsonl")[:3] == before) is not reads_otherwise
    if reads_otherwise and hashed:
        assert main(job(tmp_path / "new", two_rounds)) == 0
        assert same(WEIGHTS, workdir, tmp_path / "new")


def test_collapsed_weights_that_an_earlier_release_exported_are_named(copy, job, fields):
    (path,) = copy.glob("checkpoints/semicot-*/4/progress/metadata")
    collapse = {"collapsed": True, "first_accuracy": 0.9, "best_accuracy": 0.1, "best_step": 4}
    path.write_text(json.dumps(json.loads(path.read_text()) | collapse))
    assert main(job(copy, fields)) == 0
    assert "worse than its starting weights" in results(copy)["train"]["note"]


def test_chains_that_stopped_early_are_topped_up(job, tmp_path, monkeypatch):
    fields = {"data.test": "", "sampling.early_stop": "lossless", "data.num_unlabeled": 8}
    assert main(job(tmp_path, fields)) == 0
    undrawn = results(tmp_path)["gate"]["undrawn"]
    upgrade(monkeypatch)
    assert main(job(tmp_path, fields)) == 0
    found = results(tmp_path)
    assert 0 < found["cost"]["chains"] <= undrawn
    assert not found["gate"]["reasons"].get("undecided")


def test_a_sweep_keeps_its_students_and_a_new_trial_its_pool(job, fields, tmp_path, monkeypatch):
    fields = fields | {"data.test": "", "evaluation.arms": ""}
    assert main(job(tmp_path, fields | {"sweep.grid.gate.max_entropy": "0"})) == 0
    (trial,) = tmp_path.glob("trials/*")
    weights, before = (trial / WEIGHTS).read_bytes(), results(trial)
    unpin(tmp_path)
    upgrade(monkeypatch, first_shown(trial))
    assert main(job(tmp_path, fields | {"sweep.grid.gate.max_entropy": "0.5,0"})) == 0
    assert len(list(tmp_path.glob("chains/unlabeled-*"))) == 1
    assert results(trial)["gate"]["accepted"] > before["gate"]["accepted"]
    assert NOTE in results(trial)["train"]["note"]
    assert (trial / WEIGHTS).read_bytes() == weights


def test_a_new_default_applies_only_to_new_workdirs(job, tmp_path, monkeypatch):
    (tmp_path / "chains.jsonl").write_text('{"question": "Q", "chains": ["It is 3.", "So 3."]}')

    def window(name, *changes):
        flags = f"--workdir={tmp_path / name}", f"--config.data.chains={tmp_path / 'chains.jsonl'}"
        assert main(["--config=select", *flags, *changes]) == 0
        return json.loads((tmp_path / name / "config.json").read_text())["config"]["gate"]["window"]

    assert window("old") == 16
    monkeypatch.setitem(config._FIRST_DEFAULTS, "gate.window", 8)  # as if it had been 8 till now
    assert [window("old"), window("new"), window("new")] == [8, 16, 16]
    assert window("old", "--config.gate.window=16") == 16


def test_no_default_changes_for_stored_workdirs():
    """If this fails, see `config._FIRST_DEFAULTS`. A new field is also added to the file."""
    stored = json.loads((Path(__file__).parent / "stored/first_defaults.json").read_text())
    assert json.loads(json.dumps(config.first_defaults())) == stored


def test_a_rerun_without_training_moves_the_student_aside(copy, finished, job, fields, capsys):
    assert main(job(copy, fields | {"train.steps": 0})) == 0
    assert not [n for n in ("export", "metrics", "tensorboard/semicot") if (copy / n).exists()]
    (aside,) = copy.glob("replaced/*")
    assert str(aside) in "".join(capsys.readouterr())
    for name in (WEIGHTS, "metrics/semicot.jsonl", "config.json", "results.json"):
        assert same(name, aside, finished)
    assert main(job(copy, fields | {"train.student": aside / "export"})) == 2
    assert main(job(copy, fields)) == 0
    assert same(WEIGHTS, copy, finished)
    assert same("metrics/semicot.jsonl", copy, finished)


def test_a_control_that_is_dropped_loses_its_metrics_files(copy, job, fields):
    assert main(job(copy, fields | {"train.controls": ""})) == 0
    found = [
        path.stem for folder in ("metrics", "tensorboard") for path in (copy / folder).iterdir()
    ]
    assert sorted(found) == ["semicot", "semicot", "unlabeled"]
    assert not (copy / "replaced").exists()
