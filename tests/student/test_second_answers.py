"""`tri_training` in the whole job: the labeled-only control is trained once, and labels too."""

import json
import shutil

import pytest

from semicot_jax.main import main
from semicot_jax.report import headline
from semicot_jax.student.reuse import find_or_train
from tests.outputs import chains, results, rows

FIELDS = {"train.method": "tri_training", "train.steps": 2, "train.chains_per_question": 1}
FIELDS |= {"data.num_unlabeled": 8, "data.num_validation": 0, "sampling.num_chains": 2}


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    assert main(job(workdir, FIELDS)) == 0
    return workdir


def test_it_keeps_the_questions_on_which_a_chain_has_the_controls_answer(finished):
    second = chains(finished, "supervised-pool*/*.jsonl")
    assert all(texts == ["The answer is 3."] for _, texts in second)
    agreeing = ["3" in row["answers"] for row in rows(finished / "decisions.jsonl")]
    assert 0 < sum(agreeing) < len(second) == 8
    train = results(finished)["train"]
    assert train["rounds"][0]["kept"] == sum(agreeing) / 8
    assert [*train["controls"]] == ["supervised"]  # although train.controls is empty
    assert len([*finished.glob("checkpoints/supervised-*")]) == 1


def test_the_preview_counts_the_control_and_its_answers(finished, job, tmp_path):
    assert main(job(tmp_path, FIELDS | {"workflow": "preview"})) == 0
    total = json.loads((tmp_path / "results.json").read_text())["preview"]["budget"]["total"]
    assert (total["chains"], total["training_steps"]) == (results(finished)["cost"]["chains"], 4)


def test_evaluate_finds_both_students_and_trains_neither(finished, job, tmp_path, capsys):
    copy, fields = shutil.copytree(finished, tmp_path / "copy"), FIELDS | {"workflow": "evaluate"}
    assert main(job(copy, fields)) == 0
    assert results(copy)["arms"] == results(finished)["arms"]
    shutil.rmtree(next(copy.glob("checkpoints/supervised-*")))
    assert main(job(copy, fields)) == 2
    assert "needs the supervised control, which has not finished" in capsys.readouterr().err
    assert results(copy)["arms"] == results(finished)["arms"]
    assert not [*copy.glob("checkpoints/supervised-*")]
    assert (copy / "export/model.safetensors").exists()


def test_a_control_that_fails_validation_is_named(finished, job, tmp_path, monkeypatch):
    def at_its_start(*arguments):
        student, metrics = find_or_train(*arguments)
        return student, metrics | {"chosen_step": 0}

    copy, notice = shutil.copytree(finished, tmp_path / "copy"), "answers of the untrained model"
    assert notice not in (copy / "results.json").read_text()
    monkeypatch.setattr("semicot_jax.student.second_answers.find_or_train", at_its_start)
    assert main(job(copy, FIELDS)) == 0
    assert notice in (copy / "results.json").read_text()


def test_the_headline_gives_the_filters_precision_and_never_the_gates_certificate(finished):
    found = results(finished)
    found["gate"] |= {"certified": True, "precision": 1.0}
    said = " ".join(headline.sentences(found))
    assert f"not certified; {found['train']['precision']:.0%} of those" in said
    assert "certified to be" not in said


@pytest.mark.parametrize("workflow", ["job", "preview"])
def test_it_is_refused_without_labeled_chains(job, tmp_path, capsys, workflow):
    assert main(job(tmp_path, FIELDS | {"data.labeled": "", "workflow": workflow})) == 2
    assert "tri_training needs a student of the labeled examples" in capsys.readouterr().err
    assert not (tmp_path / "chains").exists()
