"""Workdirs of earlier releases open. `stored/format_1` is one of 0.2.0, less its weights."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from semicot_jax import config
from semicot_jax.data.generated import generate
from semicot_jax.main import main
from semicot_jax.workdir.pins import FEW_SHOT, Pins
from semicot_jax.workdir.workdir import FORMAT_VERSION, Workdir
from semicot_jax.workflows.run import with_stored_defaults
from tests.outputs import chains, losses, results, rows
from tests.upgrading import first_shown, upgrade, without_chains

STORED = Path(__file__).parent / "stored/format_1"
RECORD = json.loads((STORED / "config.json").read_text())


@pytest.fixture
def workdir(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


def test_it_opens_with_nothing_drawn_again(workdir, hub):
    hub.commit = RECORD["model_revision"]
    fields = dict(config.flatten(RECORD["config"])) | {"model.name": "some/teacher"}
    overrides = [f"--config.{name}={value}" for name, value in fields.items()]
    assert main(["--config=custom", f"--workdir={workdir}", *overrides]) == 0
    found, before = results(workdir), results(STORED)
    # A student's chains are stored under its checkpoints' fingerprint, so that is the same too.
    assert found["cost"]["useful_tokens"] == 0
    assert found["arms"] == before["arms"]
    assert {name: found["gate"][name] for name in before["gate"]} == before["gate"]
    assert rows(workdir / "decisions.jsonl") == rows(STORED / "decisions.jsonl")


def test_a_newer_format_is_refused_untouched(workdir, capsys):
    (workdir / "config.json").write_text(
        newer := json.dumps({"format_version": FORMAT_VERSION + 1})
    )
    assert main(["--config=quickstart", f"--workdir={workdir}"]) == 2
    assert "Upgrade semicot_jax" in capsys.readouterr().err
    assert ((workdir / "config.json").read_text(), results(workdir)) == (newer, results(STORED))


def test_a_workdir_of_release_0_6_keeps_its_labeled_examples_and_finds_its_pins(workdir):
    record = RECORD | {"defaults": {"gate.top_share": 0.9}, "code": "0.6.0"}
    (workdir / "config.json").write_text(json.dumps(record))
    Pins(Workdir.at(str(workdir)), record).pin(FEW_SHOT, "its prompt")
    loaded = with_stored_defaults("custom", dict(config.flatten(RECORD["config"])), str(workdir))
    settings, today = config.freeze(loaded), config.load_settings("custom").demonstrations
    assert (today.rationalize, today.cover_classes, settings.gate.top_share) == (True, True, 0.9)
    assert not (settings.demonstrations.rationalize or settings.demonstrations.cover_classes)
    now = record | {"config": dataclasses.asdict(settings), "code": "today"}
    assert Pins(Workdir.at(str(workdir)), now).earlier(FEW_SHOT) == "its prompt"


def with_missed_labels(folder):
    """Fields for six labeled and two validation questions. The teacher never answers 71."""
    labels = ["3,The answer is 3.", *["3,"] * 4, *["71,"] * 3]
    questions = generate(8, 1, "missed")
    lines = [f'"{q.text}",{label}' for q, label in zip(questions, labels, strict=True)]
    (folder / "labeled.csv").write_text("\n".join(["question,answer,chain", *lines]))
    return {"data.labeled": folder / "labeled.csv"}


def released(commit, folder):
    """Returns a function that runs a module of an earlier release, and returns its exit status."""
    archive = subprocess.run(["git", "archive", commit], cwd=STORED.parents[3], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the git history")
    (release := folder / "release").mkdir()
    subprocess.run(["tar", "-x"], cwd=release, input=archive.stdout, check=True)

    def run(*arguments):
        command, path = [sys.executable, "-m", *arguments], {"PYTHONPATH": str(release)}
        return subprocess.run(command, cwd=release, env=os.environ | path, timeout=600).returncode

    return run


def check_under_another_reader(finished, arguments, folder, monkeypatch):
    """Checks that a copy of a finished job keeps its prompts and its student."""
    copy = shutil.copytree(finished, folder / "upgraded")
    upgrade(monkeypatch, first_shown(finished))
    assert main(arguments(copy)) == 0
    found, before = results(copy), results(finished)
    assert found["cost"]["chains"] == 0
    assert found["gate"]["accepted"] > before["gate"]["accepted"]
    assert "kept from an earlier release" in found["train"].pop("note")
    assert found["train"] == before["train"]
    for name in ("demonstrations.jsonl", "metrics/semicot.jsonl", "export/model.safetensors"):
        assert (copy / name).read_bytes() == (finished / name).read_bytes()


@pytest.mark.slow
def test_a_finished_and_a_killed_run_of_release_0_3_go_on_as_that_release_would(
    job, tmp_path, monkeypatch
):
    run_release = released("a305676", tmp_path)
    fields = {"train.steps": 6, "train.rounds": 2, "gate.signal": "likelihood"}
    fields |= with_missed_labels(tmp_path)
    finished, killed = tmp_path / "finished", tmp_path / "killed"
    assert run_release("semicot_jax.main", *job(finished, fields)) == 0
    sabotage = "tests.workflows.sabotage", "saving", "SIGKILL"
    assert run_release(*sabotage, *job(killed, fields)) == -signal.SIGKILL
    assert json.loads((finished / "config.json").read_text())["versions"]["semicot_jax"] == "0.3.0"
    expected = shutil.copytree(finished, tmp_path / "expected")
    assert main(job(finished, fields)) == main(job(killed, fields)) == 0
    assert results(finished)["cost"]["chains"] == 0
    assert results(finished)["train"]["labeled"] == results(expected)["train"]["labeled"] < 6
    assert "note" not in results(finished)["train"]
    history = "metrics/semicot.jsonl"  # its rows have the time of each step
    assert rows(finished / history) == rows(expected / history)
    for workdir in (finished, killed):
        assert chains(workdir, "**/*.jsonl") == chains(expected, "**/*.jsonl")
        assert losses(workdir) == losses(expected)
        for name in ("decisions.jsonl", "selected.jsonl", "export/model.safetensors"):
            assert (workdir / name).read_bytes() == (expected / name).read_bytes()
    check_under_another_reader(expected, lambda copy: job(copy, fields), tmp_path, monkeypatch)


@pytest.mark.slow
def test_a_run_of_release_0_5_keeps_its_prompts_and_its_student(job, tmp_path, monkeypatch):
    fields = without_chains(job, tmp_path) | {"train.steps": 2, "data.num_validation": 0}
    fields |= {"evaluation.arms": "semicot_demos", "demonstrations.strategy": "random"}
    finished = tmp_path / "finished"
    assert released("00927d9", tmp_path)("semicot_jax.main", *job(finished, fields)) == 0
    check_under_another_reader(finished, lambda copy: job(copy, fields), tmp_path, monkeypatch)
