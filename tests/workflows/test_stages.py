import json
import shutil

import pytest

from semicot_jax.main import main
from tests.outputs import chains, results, rows

FLAGS = {
    "evaluation.arms": "few_shot,self_consistency,semicot_demos",
    "data.num_validation": 0,
    "train.steps": 2,
    "train.rounds": 2,
    "train.controls": "supervised",
}
FILES = (
    *("decisions.jsonl", "selected.jsonl", "demonstrations.jsonl", "predictions.jsonl"),
    "export/model.safetensors",
)
NO_POOL = {"data.unlabeled": "", "data.labeled": ""}
ONE_STUDENT = {"train.rounds": 1, "train.controls": ""}


@pytest.fixture(scope="module")
def run(job):
    return lambda workflow, workdir, changes={}: main(
        job(workdir, FLAGS | {"workflow": workflow} | changes)
    )


@pytest.fixture(scope="module")
def after(run, tmp_path_factory):
    """A folder with a copy of one workdir after each stage. Only `evaluate` had the test file."""
    folder = tmp_path_factory.mktemp("stages")
    for stage in ("sample", "train", "evaluate"):
        assert run(stage, folder / "run", {} if stage == "evaluate" else {"data.test": ""}) == 0
        shutil.copytree(folder / "run", folder / stage)
    return folder


@pytest.fixture
def copy_of(after, tmp_path):
    return lambda stage: shutil.copytree(after / stage, tmp_path / "copy")


def figures(workdir):
    return results(workdir) | {"cost": None}


def files(workdir, names=FILES):
    return {name: (workdir / name).read_bytes() for name in names}


def config(workdir):
    return json.loads((workdir / "config.json").read_text())["config"]


def test_each_stage_does_only_its_part(after):
    sampled, trained = results(after / "sample"), results(after / "train")
    assert (sampled["train"], sampled["arms"], trained["arms"]) == (None, {}, {})
    assert sampled["gate"] == trained["gate"]
    assert not (after / "sample/checkpoints").exists()
    assert (after / "sample/report.html").exists()
    assert list(trained["train"]["controls"]) == ["supervised"]
    assert not (after / "train/predictions.jsonl").exists()


def test_one_after_another_they_give_the_jobs_result(run, after, copy_of, tmp_path):
    whole = tmp_path / "whole"
    assert run("job", whole) == 0
    assert figures(after / "evaluate") == figures(whole)
    assert files(after / "evaluate") == files(whole)
    assert chains(after / "evaluate", "**/*.jsonl") == chains(whole, "**/*.jsonl")
    staged = copy_of("evaluate")
    assert run("job", staged) == 0
    assert results(staged)["cost"]["useful_tokens"] == 0
    assert figures(staged) == figures(whole)
    assert rows(staged / "metrics/semicot.jsonl") == rows(after / "train/metrics/semicot.jsonl")


def test_a_sweep_runs_in_stages_too(run, after, tmp_path):
    swept = {"sweep.seeds": 0, "train.controls": "", "evaluation.arms": ""}
    for stage in ("sample", "train", "evaluate"):
        assert run(stage, tmp_path, swept) == 0
        if stage == "sample":  # spares the training, if the trial's student has the job's key
            shutil.copytree(after / "train/checkpoints", tmp_path / "checkpoints")
    trial, names = tmp_path / "trials/seed=0", ["selected.jsonl", "export/model.safetensors"]
    assert files(trial, names) == files(after / "evaluate", names)
    assert results(trial)["arms"] == {"semicot": results(after / "evaluate")["arms"]["semicot"]}
    assert "semicot" in (tmp_path / "sweep.csv").read_text()


def test_pass_at_k_is_of_the_chains_that_voted(after, job):
    gold = {at: row["answer"] for at, row in enumerate(rows(job.defaults["data.test"]), 1)}
    drawn = chains(after / "evaluate", "self_consistency-*/*.jsonl")
    right = [[f"is {gold[name]}." in text for text in texts] for name, texts in drawn]
    found = {
        r["k"]: r["accuracy"] for r in results(after / "evaluate")["pass_at_k"]["self_consistency"]
    }
    assert list(found) == [1, 2, 4]
    assert found[1] == pytest.approx(sum(map(sum, right)) / 24)
    assert found[4] == pytest.approx(sum(map(any, right)) / 6)


@pytest.mark.parametrize(
    ("stage", "changes", "is_interrupted"),
    [
        ("sample", {"train.steps": 9, "train.student": "no/such-model", "data.test": ""}, False),
        ("sample", {}, True),
        ("train", {"data.test": ""}, False),
    ],
)
def test_a_repeated_stage_loses_nothing(run, after, copy_of, stage, changes, is_interrupted):
    workdir, finished = copy_of("evaluate"), after / "evaluate"
    if is_interrupted:
        (workdir / "last_finished").mkdir()
        shutil.copy(workdir / "config.json", workdir / "last_finished")
        for name in ("results.json", "predictions.jsonl", "demonstrations.jsonl"):
            (workdir / name).rename(workdir / "last_finished" / name)
    assert run(stage, workdir, changes) == 0
    assert figures(workdir) == figures(finished)
    names = (*FILES, "metrics/supervised.jsonl")
    assert files(workdir, names) == files(finished, names)
    assert config(workdir) == config(finished) | {"workflow": stage}


def test_another_gate_takes_the_student_and_its_results_away(run, copy_of):
    workdir = copy_of("evaluate")
    assert run("sample", workdir, {"gate.max_entropy": 0.5}) == 0
    assert (results(workdir)["train"], results(workdir)["arms"]) == (None, {})
    assert not any((workdir / name).exists() for name in ("export", "predictions.jsonl"))
    [replaced] = (workdir / "replaced").iterdir()
    assert (replaced / "export/model.safetensors").exists()
    assert "semicot" in results(replaced)["arms"]


def test_evaluate_never_trains(run, after, copy_of):
    workdir = copy_of("sample")
    assert run("evaluate", workdir) == 0
    found, whole = results(workdir), results(after / "evaluate")
    assert found["arms"] == {
        name: whole["arms"][name] for name in FLAGS["evaluation.arms"].split(",")
    }
    assert any("semicot student is left out" in sentence for sentence in found["left_out"])
    assert not (workdir / "checkpoints").exists()


def test_evaluate_replaces_no_other_runs_results(run, after, copy_of, job, tmp_path, capsys):
    workdir, leaky = copy_of("evaluate"), tmp_path / "leaky.jsonl"
    leaky.write_text(job.defaults["data.unlabeled"].read_text().splitlines()[0])
    for changes, named in [
        ({"model.name": workdir / "export", **NO_POOL}, str(workdir / "evaluation")),
        (NO_POOL, "the unlabeled questions"),
        ({"train.steps": 4}, "train.steps (2, now 4)"),
        ({"data.test": leaky}, "copies of test questions"),
        ({"data.test": ""}, "--config.data.test=FILE"),
    ]:
        assert run("evaluate", workdir, changes) == 2
        assert named in capsys.readouterr().err
    shutil.rmtree(workdir / "checkpoints")
    assert run("evaluate", workdir) == 2
    assert "has no finished student" in capsys.readouterr().err
    names = (*FILES, "results.json", "config.json", "report.html")
    assert files(workdir, names) == files(after / "evaluate", names)


def test_a_dropped_test_file_does_not_bring_its_questions_into_training(
    run, copy_of, job, tmp_path, capsys
):
    workdir, leaky = copy_of("sample"), tmp_path / "leaky.jsonl"
    leaky.write_text(job.defaults["data.unlabeled"].read_text().splitlines()[0])
    assert run("sample", workdir, {"data.test": leaky}) == 0
    assert run("train", workdir, {"data.test": ""}) == 2
    assert f"--config.data.test={leaky}" in capsys.readouterr().err
    assert not (workdir / "checkpoints").exists()


def test_an_export_alone_answers_as_the_student_did(run, after, tmp_path):
    assert run("evaluate", tmp_path, {"model.name": after / "train/export"}) == 0
    found = results(tmp_path)
    assert (found["gate"], *found["arms"]) == (None, "zero_shot", "self_consistency", "few_shot")
    assert found["arms"]["zero_shot"] == results(after / "evaluate")["arms"]["semicot"]
    answers = [
        [row["answer"] for row in rows(folder / "predictions.jsonl") if row["arm"] == arm]
        for folder, arm in ((tmp_path, "zero_shot"), (after / "evaluate", "semicot"))
    ]
    assert answers[0] == answers[1]
    greedy, sampled, theirs = (
        json.loads(next(folder.glob(f"chains/{arm}-{'?' * 16}/recipe.json")).read_text())["prompt"]
        for folder, arm in (
            *((tmp_path, name) for name in ("zero_shot", "self_consistency")),
            (after / "evaluate", "semicot"),
        )
    )
    assert greedy == sampled == theirs


def test_another_workdir_gives_the_same_student_without_its_teacher(run, after, job, tmp_path):
    changes = {"data.unlabeled": "", "data.chains": after / "sample", "train.controls": ""}
    changes |= {"model.name": "no/such-model", "train.student": job.defaults["model.name"]}
    assert run("train", tmp_path, changes) == 0
    names = "decisions.jsonl", "selected.jsonl", "export/model.safetensors"
    assert files(tmp_path, names) == files(after / "train", names)


def test_an_edited_selected_file_is_learned_and_never_overwritten(run, copy_of, capsys):
    workdir = copy_of("sample")
    kept = rows(selected := workdir / "selected.jsonl")
    fewer = [row for row in kept if row["id"] != kept[0]["id"]]
    selected.write_text(edited := "".join(json.dumps(row) + "\n" for row in fewer))
    assert run("job", workdir) == 2
    (workdir / "results.json").unlink()  # as after an interrupted run
    assert run("sample", workdir, {"gate.max_entropy": 0.5}) == 2
    assert capsys.readouterr().err.count("may hold your edits") == 2
    given = {"data.unlabeled": "", "data.chains": selected, **ONE_STUDENT}
    for stage, changes, named in [
        ("train", {"train.controls": "ungated"}, "needs the votes of all sampled chains"),
        ("select", {}, "Use another workdir"),
    ]:
        assert run(stage, workdir, given | changes) == 2
        assert named in capsys.readouterr().err
    assert run("train", workdir, given) == 0
    found = results(workdir)
    assert (found["gate"], found["train"]["precision"]) == (None, None)
    assert found["train"]["rounds"][0]["gate"]["accepted"] == len({row["id"] for row in fewer})
    assert found["train"]["unlabeled_used"] > 0
    assert "trained, but not tested" in (workdir / "report.html").read_text()
    assert run("evaluate", workdir, given) == 0
    assert {"semicot", "semicot_demos"} < set(results(workdir)["arms"])
    assert run("sample", workdir) == 2
    assert selected.read_text() == edited
