"""The methods in the whole job: who labels, sharding, resuming, and a user's own loss."""

import signal
from typing import get_args

import jax
import numpy as np
import pytest

from semicot_jax.data.generated import generate
from semicot_jax.main import PREEMPTED, main
from semicot_jax.methods import PseudoLabels, one_per_group
from semicot_jax.settings import MethodName
from semicot_jax.student import run
from semicot_jax.training import loop
from semicot_jax.training.checkpoints import Checkpoints
from semicot_jax.training.passes import Loss
from tests.outputs import chains, losses, results, rows
from tests.selecting import write

SMALL = {"train.steps": 4, "train.rounds": 2, "data.test": "", "data.num_validation": 0}
SMALL |= {"data.num_unlabeled": 8, "train.learning_rate": 1e-2, "train.remat": False}


def stop_in_step(monkeypatch, when):
    train_step = loop.train_step

    def preempted(trainer, frozen, state, batch, used, seed, *others):
        is_helper = trainer.method.labeler == "nobody" and trainer.train.method != "supervised"
        if seed[1] == when - 1 and not is_helper:
            signal.raise_signal(signal.SIGTERM)
        return train_step(trainer, frozen, state, batch, used, seed, *others)

    monkeypatch.setattr(loop, "train_step", preempted)


def first_question(decisions, context):
    """A user's filter."""
    return PseudoLabels(
        [one_per_group(decision.winners()) for decision in decisions if decision.clear][:1]
    )


def flat(weights):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(weights)])


@pytest.mark.parametrize(
    "labeler",
    ["peer", *(pytest.param(x, marks=pytest.mark.slow) for x in ("self", "ema", "peer_ema"))],
)
def test_each_student_learns_from_the_labeler_that_its_method_names(
    job, tmp_path, monkeypatch, labeler
):
    saved, labelers = {}, []
    save, sampling_weights = Checkpoints.save, run.sampling_weights

    def recording_save(self, states, progress):
        saved[progress.step] = jax.tree.map(np.array, states)
        save(self, states, progress)

    def recording_weights(decoder, frozen, trained, mesh):
        labelers.append(flat(trained))
        return sampling_weights(decoder, frozen, trained, mesh)

    monkeypatch.setattr(Checkpoints, "save", recording_save)
    monkeypatch.setattr(run, "sampling_weights", recording_weights)
    changes = {"train.method": "cps", "train.labeler": labeler, "train.ema_horizon": 0.5}
    changes |= {"train.gate": f"{__name__}:first_question"}
    assert main(job(tmp_path, SMALL | changes)) == 0
    states = saved[2]  # the end of the first round
    used = [each["unlabeled_used"] for each in results(tmp_path)["train"]["rounds"]]
    assert used == [1 / 8, len(states) / 8]  # each of two labelers has half the pool
    for number, used in enumerate(labelers[: len(states)]):
        own, other = states[number], states[-1 - number]
        every = {"self": own.trained, "ema": own.target_params["ema"]}
        every |= (
            {"peer": other.trained, "peer_ema": other.target_params["ema"]}
            if own is not other
            else {}
        )
        assert [name for name in every if np.array_equal(flat(every[name]), used)] == [labeler]
    assert results(tmp_path)["cost"]["chains"] == 2 * 8 * 4  # two labelers draw as many as one
    assert ["unlabeled_used" in row for row in rows(tmp_path / "metrics/cps.jsonl")] == [1, 0, 1, 0]


def pulled(p):
    """A user's loss, with a parameter of its own that it pulls towards 3."""
    return p.cross_entropy(p.batch.weights) + p.labeled.sum() * (p.trained["own"]["x"] - 3) ** 2


PULLED = Loss(pulled, init=lambda key, width: {"x": jax.numpy.zeros(())})


def test_a_users_loss_trains_and_swifts_outer_stages_draw_nothing(job, tmp_path):
    changes = {"train.method": "swift", "train.loss": f"{__name__}:PULLED", "data.open": "drills"}
    assert main(job(tmp_path, SMALL | changes | {"train.rounds": 3, "train.steps": 3})) == 0
    assert 9 < losses(tmp_path, "swift")[0] < 20
    train = results(tmp_path)["train"]
    first, second, third = (each["unlabeled_used"] for each in train["rounds"])
    assert first == third == 0 < second == train["unlabeled_used"]
    assert len(chains(tmp_path, "swift-round*/*.jsonl")) == 8


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    """Fields for questions on which the teacher's 3 and 4 are two choices."""
    folder, questions = tmp_path_factory.mktemp("choices"), generate(12, 1, "job")
    lines = [{"question": q.text, "choices": ["3", "4"], "answer": "A"} for q in questions]
    labeled = [each | {"chain": "The answer is 3."} for each in lines[:4]]
    given = [each | {"chains": ["The answer is (A)."] * 4} for each in lines[4:]]
    return {
        "data.labeled": write(folder / "labeled.jsonl", labeled),
        "data.chains": write(folder / "pool.jsonl", given),
        "data.unlabeled": "",
        "data.answer_type": "choice",
    }


@pytest.mark.slow
@pytest.mark.parametrize("method", get_args(MethodName))
def test_every_method_shards_and_resumes_bit_for_bit(job, choices, tmp_path, monkeypatch, method):
    changes = SMALL | {"train.method": method, "mesh.model": 2, "mesh.fsdp": 2}
    changes |= choices if method == "debiaspl" else {}
    assert main(job(tmp_path / "whole", changes)) == 0
    with monkeypatch.context() as patch:
        stop_in_step(patch, 3)
        assert main(job(tmp_path / "cut", changes)) == PREEMPTED
    assert main(job(tmp_path / "cut", changes)) == 0
    whole, cut = (results(tmp_path / name)["train"] for name in ("whole", "cut"))
    assert whole == cut
    assert (whole["rounds"][0]["unlabeled_used"] > 0) == (method != "supervised")
    exports = {
        (tmp_path / name / "export/model.safetensors").read_bytes() for name in ("whole", "cut")
    }
    assert len(exports) == 1
