import concurrent.futures
import csv
import subprocess
import sys

import pytest

from semicot_jax.config import load, shipped_configs
from semicot_jax.main import main
from semicot_jax.workflows.trials import trials
from tests.outputs import chains, results, rows
from tests.selecting import line, select, write

GRID = {
    "sweep.grid.gate.max_entropy": "0,0.2,0.4,0.6,0.8",
    "sweep.grid.sampling.num_chains": "2,3,4,5",
    "evaluation.arms": "few_shot,self_consistency",
}


def swept(job, workdir, changes):
    """The job's own value of a field would take it out of the grid."""
    varied = [f"--config.{name.removeprefix('sweep.grid.')}=" for name in changes if "grid" in name]
    return [word for word in job(workdir, changes) if not word.startswith(tuple(varied))]


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.slow
def test_twenty_trials_sample_once_and_equal_a_run_of_their_own(job, tmp_path, capsys):
    assert main(swept(job, tmp_path / "sweep", GRID)) == 0
    found = results(tmp_path / "sweep")
    assert [point["finished"] for point in found["sweep"]["points"]] == [1] * 20
    assert found["cost"]["chains"] == 22 * 5 + 6 * (1 + 5)
    assert len(chains(tmp_path / "sweep", "unlabeled-*/*.jsonl")) == 22
    assert len(table(tmp_path / "sweep/sweep.csv")) == 20 * 2
    assert (tmp_path / "sweep/sweep.md").read_text().count("\n|") == 21
    assert "20 of 20 trials have finished" in capsys.readouterr().out

    alone = {"gate.max_entropy": 0.6, "sampling.num_chains": 3, "sampling.early_stop": "off"}
    assert main(job(tmp_path / "alone", alone | {"evaluation.arms": GRID["evaluation.arms"]})) == 0
    trial = tmp_path / "sweep/trials/gate.max_entropy=0.6,sampling.num_chains=3,seed=0"
    for name in ("decisions.jsonl", "predictions.jsonl"):
        assert rows(trial / name) == rows(tmp_path / "alone" / name)
    shared, paid = results(trial)["cost"], results(tmp_path / "alone")["cost"]
    assert (shared["chains"], shared["alone"]["chains"]) == (0, paid["chains"])
    stored = rows(*(tmp_path / "alone/chains").rglob("*.jsonl"))
    assert shared["alone"]["tokens"] == sum(len(each) for row in stored for each in row["logprobs"])

    capsys.readouterr()
    assert main(swept(job, tmp_path / "sweep", GRID)) == 0
    assert "Trial" not in capsys.readouterr().err
    assert results(tmp_path / "sweep") == found


def test_a_failed_trial_is_reported_and_its_text_stays_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "good.jsonl", [line(1, 1, answer=1)])
    grid = "--config.sweep.grid.data.chains==1+1|<b>.jsonl,good.jsonl"
    arguments = ["--config=select", "--workdir=run", "--config.compilation_cache=", grid]
    assert main(arguments) == 2
    assert "1 of 2 trials have finished, and 1 failed" in capsys.readouterr().out
    bad, good = table(tmp_path / "run/sweep.csv")
    assert (bad["data.chains"], good["precision"]) == ("'=1+1|<b>.jsonl", "1.0")
    assert bad["error"].startswith("'=1+1")
    assert r"| =1+1\|\<b\>.jsonl |" in (tmp_path / "run/sweep.md").read_text()
    assert "<b>" not in (tmp_path / "run/report.html").read_text()
    write(tmp_path / "=1+1|<b>.jsonl", [line(1, 1)])
    assert main(arguments) == 0


def test_an_index_runs_one_trial_and_changed_data_runs_it_again(tmp_path, capsys):
    grid = "sweep.grid.data.first_chains=2,3"
    for lines, index, expected in [
        ([line(1, 1, 2)], 1, [None, 0]),
        ([line(1, 1, 2)], 0, [1, 0]),
        ([line(2, 2, 2)], 1, [None, 1]),
    ]:
        assert select(tmp_path, lines, grid, f"sweep.index={index}") == 0
        assert [point["coverage"] for point in results(tmp_path)["sweep"]["points"]] == expected
    assert select(tmp_path, lines, grid, "sweep.index=2") == 2
    assert "the trials are 0 to 1" in capsys.readouterr().err
    assert select(tmp_path, lines) == 2
    assert "results of a sweep" in capsys.readouterr().err


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.startswith("sweeps/")])
def test_every_trial_of_a_shipped_sweep_is_valid_and_its_own(name):
    every = trials(load(name))
    assert (
        len({trial.configured() for trial in every}) == len({t.name for t in every}) == len(every)
    )
    assert len({trial.seed for trial in every}) >= 3


def test_a_given_value_leaves_the_grid_and_cross_can_be_off():
    assert len(trials(load("sweeps/threshold_k", {"seed": 7}))) == 20
    assert len(trials(load("sweeps/threshold_k", {"sampling.num_chains": 3}))) == 5 * 3
    assert len(trials(load("sweeps/threshold_k", {"sweep.cross": False}))) == 8 * 3


@pytest.mark.slow
def test_a_job_array_shares_chains_and_controls(job, tmp_path):
    changes = {"sweep.grid.gate.max_entropy": "0,0.5", "train.steps": 2}

    def task(index):
        own = {"sweep.index": index, "train.controls": "supervised"}
        command = [sys.executable, "-m", "semicot_jax.main", *job(tmp_path, changes | own)]
        return subprocess.run(command, timeout=600).returncode

    assert list(concurrent.futures.ThreadPoolExecutor(2).map(task, [0, 1])) == [0, 0]
    assert [point["finished"] for point in results(tmp_path)["sweep"]["points"]] == [1, 1]
    stored = [texts for _, texts in chains(tmp_path, "*/*.jsonl")]
    assert results(tmp_path)["cost"]["chains"] == sum(map(len, stored))
    assert len(list(tmp_path.glob("checkpoints/supervised-*"))) == 1
    # Each trial's own cost has the control's steps and validation, though only one trained it.
    first, second = (point["cost"] for point in results(tmp_path)["sweep"]["points"])
    assert (first["steps"], second["steps"]) == (4, 4)
    trained = [texts for _, texts in chains(tmp_path, "supervised-*/*.jsonl")]
    assert first["chains"] == second["chains"] == sum(map(len, stored)) - sum(map(len, trained))
