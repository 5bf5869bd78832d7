"""Runs docs/own_task.md as a reader would, with the page's own code, files and commands."""

import csv
import json
import re
import sys

import pytest

from semicot_jax.main import main
from tests.outputs import rows
from tests.test_docs import ROOT, commands

PAGE = (ROOT / "docs/own_task.md").read_text()


def blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.S | re.M)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    names = "countdown.py", "chains.jsonl", "labeled.csv", "pool.csv", "test.csv"
    texts = blocks("python")[0], blocks("json")[0], *blocks("csv")
    for name, text in zip(names, texts, strict=True):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("countdown", None)


def test_the_steps_without_a_model_print_what_the_page_shows(folder, capsys):
    summary, printed = blocks("text")
    assert main([*commands(blocks("bash")[0])[0], "--config.compilation_cache="]) == 0
    assert set(summary.splitlines()) <= set(capsys.readouterr().out.splitlines())
    assert json.loads(blocks("json")[1]) in rows(folder / "runs/countdown_select/decisions.jsonl")
    exec(blocks("py")[0])
    assert capsys.readouterr().out == printed


def test_the_job_runs_and_an_edit_trains_anew_on_the_same_chains(folder, job):
    small = {name: value for name, value in job.defaults.items() if not name.startswith("data.")}
    small |= {"train.steps": 1, "train.remat": False}
    arguments = [*commands(blocks("bash")[1])[0], *(f"--config.{n}={v}" for n, v in small.items())]
    workdir = folder / "runs/countdown"

    def run():
        sys.modules.pop("countdown", None)
        assert main(arguments) == 0
        chains = {path: path.read_bytes() for path in workdir.glob("chains/*.jsonl")}
        return json.loads((workdir / "results.json").read_text()), chains

    results, chains = run()
    assert results["gate"]["verifier"]["chains"] == 2 * 4
    assert {name: arm["n"] for name, arm in results["arms"].items()} == {
        "few_shot": 2,
        "semicot": 2,
    }
    shown = [row["messages"] for row in rows(workdir / "demonstrations.jsonl")]
    assert all("Use each number once" in asked["content"] for asked, _ in shown)
    assert {reply["content"] for _, reply in shown} == {
        row["chain"] for row in csv.DictReader(blocks("csv")[0].splitlines())
    }

    # This edit changes no vote, so only the task's source can tell the students apart.
    (folder / "countdown.py").write_text(blocks("python")[0].replace("it makes", "its value is"))
    again, chains_again = run()
    assert chains
    assert (chains_again, again["gate"]) == (chains, results["gate"])
    assert len(list(workdir.glob("checkpoints/semicot-*"))) == 2
