import errno
import json
import os
import shutil

import datasets
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from semicot_jax.data.generated import generate
from semicot_jax.main import main
from semicot_jax.workdir.chain_store import ChainStore
from tests import tiny
from tests.curves import last_point
from tests.outputs import chains, losses, results, rows

WHOLE = {
    "evaluation.arms": "zero_shot,few_shot,self_consistency,semicot_demos,"
    "plan_and_solve,re_reading,contrastive,st_cot",
    "train.steps": 4,
    "train.rounds": 2,
    "train.controls": "supervised,ungated,random,gold",
}
POOL_ONLY = {"data.test": ""}


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    assert main(job(workdir, WHOLE)) == 0
    return workdir


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_figures_follow_from_the_files(finished, job, tmp_path):
    found, decisions = results(finished), rows(finished / "decisions.jsonl")
    gold = [row["answer"] for row in rows(job.defaults["data.unlabeled"])]
    assert [row["id"] for row in decisions] == list(range(1, 23))
    right = [d["answer"] == g for d, g in zip(decisions, gold, strict=True) if d["accepted"]]
    assert 0 < len(right) == found["gate"]["accepted"] < 22
    assert found["gate"]["precision"] == sum(right) / len(right)
    assert set(found["arms"]) == {
        *WHOLE["evaluation.arms"].split(","),
        *("semicot", "supervised", "ungated", "random", "gold"),
    }
    for name, arm in found["arms"].items():
        correct = [r["correct"] for r in rows(finished / "predictions.jsonl") if r["arm"] == name]
        assert arm["ci"][0] <= arm["accuracy"] == sum(correct) / 6 <= arm["ci"][1]
    used = {name: arm["unlabeled_used"] for name, arm in found["train"]["controls"].items()}
    assert (
        used["supervised"] == 0 < found["train"]["unlabeled_used"] <= used["ungated"] == 2 * 3 / 22
    )
    assert found["train"]["rounds"][0]["unlabeled_used"] == min(len(right), 2 * 3) / 22
    assert found["train"]["controls"]["random"]["rounds"][0]["kept"] == len(right) / 22
    assert chains(finished, "semicot-round2*/*.jsonl") not in ([], chains(finished))

    selected = datasets.Dataset.from_json(str(finished / "selected.jsonl"), cache_dir=str(tmp_path))
    assert set(selected["id"]) == {str(row["id"]) for row in decisions if row["accepted"]}
    assert [turn["role"] for turn in selected[0]["messages"]] == ["user", "assistant"]
    events = EventAccumulator(str(finished / "tensorboard" / "semicot")).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(losses(finished))


def test_another_student_is_tested_with_the_teachers_prompt_before_training(job, tmp_path):
    tiny.save(student := tmp_path / "student", seed=1)
    arms = {"evaluation.arms": "few_shot,student_few_shot", "data.num_unlabeled": 2}
    assert main(job(tmp_path / "both", arms | {"train.student": student, "train.steps": 1})) == 0
    assert main(job(tmp_path / "alone", arms | {"model.name": student})) == 0

    def texts(workdir, arm):
        return chains(tmp_path / workdir, f"{arm}*/*.jsonl")

    assert texts("both", "student_few_shot") == texts("alone", "few_shot")
    assert texts("both", "student_few_shot") != texts("both", "few_shot")
    pairs = [(each["arm"], each["baseline"]) for each in results(tmp_path / "both")["comparisons"]]
    assert ("semicot", "student_few_shot") in pairs
    assert "student_few_shot" not in results(tmp_path / "alone")["arms"]


def test_the_curves_of_each_round_end_with_its_results(finished):
    rounds = results(finished)["train"]["rounds"]
    for name, each in zip(("unlabeled", "semicot/round2"), rounds, strict=True):
        step, last = last_point(finished / "tensorboard" / name)
        assert step == each["gate"]["questions"]
        for metric in ("coverage", "precision"):
            assert last.get(f"gate/{metric}") == pytest.approx(each["gate"][metric])


def test_the_same_command_again_draws_nothing(copy, finished, job):
    assert main(job(copy, WHOLE)) == 0
    assert results(copy)["cost"]["useful_tokens"] == 0 < results(finished)["cost"]["useful_tokens"]
    assert results(copy) | {"cost": 0} == results(finished) | {"cost": 0}


@pytest.mark.parametrize("change", [{"gate.max_entropy": 0.5}, {"sampling.num_chains": 2}])
def test_another_gate_or_a_smaller_k_reuses_the_chains(copy, finished, job, change):
    assert main(job(copy, change | {"evaluation.arms": "few_shot,self_consistency"})) == 0
    assert results(copy)["cost"]["useful_tokens"] == 0
    assert results(copy)["gate"]["accepted"] > results(finished)["gate"]["accepted"]


def test_another_model_prompt_or_question_never_reuses_them(copy, finished, job, tmp_path, capsys):
    tiny.save(tmp_path / "other", seed=1)
    edited = tmp_path / "pool.jsonl"
    edited.write_text(job.defaults["data.unlabeled"].read_text().replace("How many", "Count the"))
    for change, named in [
        ({"model.name": tmp_path / "other"}, "another model"),
        ({"demonstrations.num_labeled": 1}, "another prompt"),
        ({"sampling.temperature": 1}, "sampling.temperature (0.7, now 1.0)"),
        ({"data.unlabeled": edited}, "the data has changed"),
    ]:
        assert main(job(copy, change)) == 2
        assert named in capsys.readouterr().err
    for name in ("results.json", "config.json", "selected.jsonl"):
        assert (copy / name).read_text() == (finished / name).read_text()


def test_gold_of_the_pool_and_the_test_changes_nothing_but_figures(finished, job, tmp_path):
    scrambled = {}
    for field in ("data.unlabeled", "data.test"):
        lines = [{**row, "answer": "4", "chain": "It is 4."} for row in rows(job.defaults[field])]
        scrambled[field] = tmp_path / f"{field}.jsonl"
        scrambled[field].write_text("\n".join(map(json.dumps, lines)))
    workdir = tmp_path / "run"
    assert main(job(workdir, WHOLE | scrambled | {"train.controls": ""})) == 0
    for name in (
        "selected.jsonl",
        "decisions.jsonl",
        "demonstrations.jsonl",
        "export/model.safetensors",
    ):
        assert (workdir / name).read_bytes() == (finished / name).read_bytes()
    assert results(workdir)["gate"]["precision"] != results(finished)["gate"]["precision"]


def test_a_full_disk_is_named_and_sampling_resumes(finished, job, tmp_path, monkeypatch, capsys):
    write = ChainStore.write

    def write_once(store, batch):
        if list(store.folder.glob("*.jsonl")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(store, batch)

    with monkeypatch.context() as patch:
        patch.setattr(ChainStore, "write", write_once)
        assert main(job(tmp_path, POOL_ONLY)) == 2
    assert "the disk is full" in capsys.readouterr().err
    assert 0 < len(chains(tmp_path)) < 22
    assert main(job(tmp_path, POOL_ONLY | {"mesh.model": 2})) == 0
    assert chains(tmp_path) == chains(finished)


def test_another_model_with_another_tokenizer_learns_from_a_chains_file(finished, job, tmp_path):
    tiny.save(tmp_path / "student", "qwen3", tokenizer_size=300)
    changes = {"data.unlabeled": "", "data.chains": finished / "chains", "train.steps": 8}
    changes |= {"train.student": tmp_path / "student", "data.num_validation": 0, **POOL_ONLY}
    assert main(job(tmp_path / "run", changes)) == 0
    found = results(tmp_path / "run")
    assert found["cost"]["useful_tokens"] == 0
    assert found["train"]["unlabeled_used"] == results(finished)["gate"]["coverage"]
    assert json.loads((tmp_path / "run/export/config.json").read_text())["model_type"] == "qwen3"


def test_the_prompt_shows_the_teachers_chains_only_for_labels_that_it_reaches(
    job, tmp_path, capsys
):
    labeled = tmp_path / "labeled.csv"
    labels = ["4,It is 4.", "3,", "71,"]
    lines = [f"{q.text},{label}" for q, label in zip(generate(3, 1, "bare"), labels, strict=True)]
    labeled.write_text("\n".join(["question,answer,chain", *lines]))
    changes = {"data.labeled": labeled, "data.num_validation": 0, "data.num_unlabeled": 2}
    assert main(job(tmp_path / "run", changes | POOL_ONLY | {"sampling.num_chains": 8})) == 0
    assert "1 their own, 1 by the teacher, 0 by the teacher given" in capsys.readouterr().err
    prompt = json.loads((tmp_path / "run/chains/recipe.json").read_text())["prompt"]
    assert "The answer is 3." in prompt
    assert "It is 4.\nThe answer is 4." in prompt
    assert "71" not in prompt
    assert main(job(tmp_path / "run", changes | POOL_ONLY | {"sampling.num_chains": 2})) == 0
    assert results(tmp_path / "run")["cost"]["useful_tokens"] == 0


def test_never_replaces_its_inputs_or_another_workflows_results(copy, finished, job, capsys):
    for change, named in [
        ({"train.student": copy / "export"}, "would replace"),
        ({"data.labeled": copy / "selected.jsonl"}, "would replace"),
        ({"workflow": "select", "data.chains": copy / "chains"}, "results of a job run"),
    ]:
        assert main(job(copy, change)) == 2
        assert named in capsys.readouterr().err
    assert main(job(copy, {"workflow": "plan"})) == 0
    assert (copy / "plan.json").exists()
    assert results(copy) == results(finished)


def test_repeated_ids_of_a_chains_file_stay_apart_in_later_rounds(job, tmp_path):
    lines = [{"id": 1, "question": q.text, "chains": ["It is 3."] * 2} for q in generate(2, 1, 0)]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, lines)))
    changes = {"data.unlabeled": "", "data.chains": tmp_path / "mine.jsonl", **POOL_ONLY}
    assert main(job(tmp_path / "run", WHOLE | changes)) == 0
    assert [name for name, _ in chains(tmp_path / "run", "*round2*/*.jsonl")] == ["1#1", "1#2"]


def test_refuses_a_folder_with_someone_elses_files(job, teacher, capsys):
    before = (teacher / "config.json").read_text()
    assert main(job(teacher)) == 2
    assert "not written by a run" in capsys.readouterr().err
    assert (teacher / "config.json").read_text() == before
