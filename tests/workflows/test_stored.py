"""`stored/format_1` is a workdir of release 0.2.0, less its weights."""

import json
import shutil
from pathlib import Path

import pytest

from semicot_jax import config
from semicot_jax.main import main
from semicot_jax.model import pretrained
from semicot_jax.workdir.workdir import FORMAT_VERSION
from tests.outputs import results, rows

STORED = Path(__file__).parent / "stored/format_1"
RECORD = json.loads((STORED / "config.json").read_text())


@pytest.fixture
def workdir(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


def test_it_opens_with_nothing_drawn_again(workdir, teacher, monkeypatch):
    monkeypatch.setattr(pretrained, "_digest", lambda folder: RECORD["model_revision"])
    fields = dict(config._flatten(RECORD["config"])) | {"model.name": teacher}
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
