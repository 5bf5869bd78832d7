"""The steps and the learning rate follow the examples, unless the config sets them."""

import json
import shutil

import pytest

from semicot_jax import config
from semicot_jax.main import main
from semicot_jax.methods import duration
from semicot_jax.methods.duration import Examples, sized
from semicot_jax.methods.method import Method
from semicot_jax.settings import Train
from semicot_jax.training.learning_rate import peak_rate
from tests.outputs import results, rows
from tests.upgrading import upgrade


def steps(examples, **fields):
    """The steps of each method, given the numbers of its labeled examples and chains by name."""
    train = Train(method=next(iter(examples)), **fields)
    methods = [Method.resolve(name, train) for name in examples]
    return [each.steps for each in sized(methods, [Examples(*n) for n in examples.values()], 960)]


@pytest.mark.parametrize(
    ("labeled", "chains", "expected"),
    [
        (8, 24_000, 2000),  # two epochs, with 24 chains in a step
        (800, 24, 200),  # two epochs, with 8 labeled examples in a step
        (0, 3200, 200),  # the chains fill the batch
        (8, 240, 24),
        (8, 30, 19),  # fifteen epochs
        (8, 0, 15),
    ],
)
def test_the_steps_follow_the_examples(labeled, chains, expected):
    assert steps({"semicot": (labeled, chains)}) == [expected]


def test_only_the_labeled_control_has_steps_of_its_own_and_only_by_default():
    examples = {"semicot": (8, 2400), "supervised": (8, 0), "ungated": (8, 9000)}
    assert steps(examples) == [200, 15, 200]
    assert steps(examples, steps=7) == [7, 7, 7]
    assert steps({"supervised": (8, 0), "ungated": (8, 2400), "gold": (8, 1)}) == [15, 200, 15]


def test_a_method_that_labels_again_is_not_cut_short_by_a_strict_first_round():
    assert steps({"fixmatch": (8, 0)}) == [4 * 24]
    assert steps({"fixmatch": (8, 0)}, rounds=2) == [2 * 24]


@pytest.mark.parametrize(
    ("width", "fields", "expected"),
    [
        (960, {"steps": 60}, 5e-4),
        (4096, {"steps": 60}, 2.5e-4),
        (4096, {"steps": 3000}, 1.7e-4),
        (960, {"steps": 60, "lora_rank": 64}, 1.3e-4),
        (960, {"lora_rank": 0}, 1e-5),
        (4096, {"lora_rank": 0, "learning_rate": 3e-3}, 3e-3),
    ],
)
def test_the_learning_rate_follows_the_model_and_the_run(width, fields, expected):
    assert peak_rate(Train(**fields), width) == expected


def test_a_field_that_another_is_computed_from_keeps_its_number():
    plain = config.default_config()
    assert config.freeze(plain).train.steps is None
    plain.train.checkpoint_every = plain.train.get_ref("steps") // 4
    train = config.freeze(plain).train
    assert (train.steps, train.checkpoint_every, train.learning_rate) == (200, 50, None)


def test_an_earlier_workdir_keeps_the_former_defaults():
    then = config.freeze(config.load_with_defaults("custom", {}, {}))
    assert (then.train.steps, then.train.learning_rate, then.gate.threshold) == (200, 2e-4, 0)
    now = config.freeze(config.load_with_defaults("custom", {}, config.changed_defaults()))
    assert now == config.load_settings("custom")


FIELDS = {
    "train.steps": None,
    "train.batch_size": 4,
    "train.checkpoint_every": 100,
    "train.controls": "supervised",
    "data.num_validation": 0,
    "data.num_labeled": 2,
    "data.num_unlabeled": 12,
    "evaluation.arms": "",
}


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    assert main(job(workdir, FIELDS)) == 0
    return workdir


def test_a_job_trains_for_as_long_as_its_kept_chains_ask(finished, job, tmp_path):
    train, kept = results(finished)["train"], len(rows(finished / "selected.jsonl"))
    assert [train["steps"]] == steps({"semicot": (2, kept)}, batch_size=4)
    rates = [row["learning_rate"] for row in rows(finished / "metrics/semicot.jsonl")]
    assert max(rates) == pytest.approx(train["learning_rate"])
    assert train["controls"]["supervised"]["steps"] == 15
    assert main(job(tmp_path, FIELDS | {"workflow": "preview"})) == 0
    budget = json.loads((tmp_path / "results.json").read_text())["preview"]["budget"]["steps"]
    assert not budget["student"]["exact_steps"]
    assert budget["student"]["training_steps"] >= train["steps"]


def test_a_finished_student_stays_if_a_later_release_would_train_longer(
    finished, job, tmp_path, monkeypatch
):
    copy = shutil.copytree(finished, tmp_path / "copy")
    upgrade(monkeypatch)
    monkeypatch.setattr(duration, "_FEWEST_STEPS", 30)
    assert main(job(copy, FIELDS)) == 0
    found, before = results(copy)["train"], results(finished)["train"]
    assert "kept from an earlier release" in found.pop("note")
    assert found == before
