"""The pool's curves, as TensorBoard's own loaders read them."""

import dataclasses
import shutil
import signal
import statistics
import time
from types import SimpleNamespace

import pytest

from semicot_jax.answers import TASKS, Task
from semicot_jax.answers.resolve import named, resolve
from semicot_jax.consensus.calibration import uncertified
from semicot_jax.consensus.decision import decide
from semicot_jax.evaluation.gate_metrics import GateMetrics
from semicot_jax.labeling.curves import PoolCurves
from semicot_jax.main import PREEMPTED, main
from semicot_jax.records import Chain, EarlyStop, Question, Sampled
from semicot_jax.runtime import omissions
from semicot_jax.sampling.request import Cost
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.settings import Gate, TaskFields
from semicot_jax.workdir.workdir import Workdir
from tests.curves import curves, last_point, running_tensorboard, update_at_every_chance
from tests.outputs import chains, results, rows

FIELDS = {"data.test": "", "data.num_validation": 0, "sampling.batch_size": 2}
POOL = "tensorboard/unlabeled"
IN_RESULTS = ("gate/coverage", "gate/precision", "gate/unreadable", "sampling/truncated")


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("followed")
    with pytest.MonkeyPatch.context() as monkeypatch:
        update_at_every_chance(monkeypatch)
        assert main(job(workdir, FIELDS)) == 0
    return workdir


def assert_ends_with(folder, gate):
    step, last = last_point(folder)
    assert step == last["sampling/questions"] == last["gate/questions_read"] == gate["questions"]
    for tag in IN_RESULTS:
        assert last[tag] == pytest.approx(gate[tag.partition("/")[2]])
    for pairs in curves(folder).values():
        assert [step for step, _ in pairs] == sorted({step for step, _ in pairs})


def test_the_last_point_has_the_figures_of_the_files(finished):
    assert_ends_with(finished / POOL, results(finished)["gate"])
    _, last = last_point(finished / POOL)
    entropies = [row["entropy"] for row in rows(finished / "decisions.jsonl")]
    assert last["gate/mean_entropy"] == pytest.approx(statistics.fmean(entropies), abs=1e-5)
    stored = rows(*finished.glob("chains/*.jsonl"))
    lengths = [len(chain) for row in stored for chain in row["logprobs"]]
    assert last["sampling/chain_tokens"] == pytest.approx(statistics.fmean(lengths))
    assert last["sampling/tokens_per_second"] > 0


def test_a_running_tensorboard_follows_a_run_that_is_resumed(job, finished, tmp_path, monkeypatch):
    update_at_every_chance(monkeypatch)
    sample, reload, done, seen = Sampler.sample, running_tensorboard(tmp_path / POOL), [], []

    def watched(*arguments, **keywords):
        for each in sample(*arguments, **keywords):
            if (tmp_path / POOL).exists():
                seen.append(reload("gate/coverage")[-1])
            done.append(each.question.id)
            if len(done) == 10:
                signal.raise_signal(signal.SIGTERM)
            yield each

    monkeypatch.setattr(Sampler, "sample", watched)
    assert main(job(tmp_path, FIELDS)) == PREEMPTED
    accepted = {row["id"]: row["accepted"] for row in rows(finished / "decisions.jsonl")}
    before = curves(tmp_path / POOL)["gate/coverage"]
    assert len(before) > 1
    for step, coverage in before:
        assert coverage == pytest.approx(statistics.fmean(accepted[name] for name in done[:step]))
    assert main(job(tmp_path, FIELDS)) == 0
    assert before[0] in seen  # while the run was sampling
    after = curves(tmp_path / POOL)["gate/coverage"]
    assert reload("gate/coverage") == after
    assert after[: len(before)] == before
    assert len(after) > len(before) + 1
    assert_ends_with(tmp_path / POOL, results(finished)["gate"])


def test_a_rerun_keeps_the_curves_but_not_another_gates(job, finished, tmp_path):
    copy, before = shutil.copytree(finished, tmp_path / "copy"), curves(finished / POOL)
    assert main(job(copy, FIELDS)) == 0
    assert curves(copy / POOL) == before
    assert main(job(copy, FIELDS | {"gate.max_entropy": 0.5})) == 0
    after = curves(copy / POOL)
    assert_ends_with(copy / POOL, results(copy)["gate"])
    assert len(after["gate/coverage"]) == 1 < len(before["gate/coverage"])
    assert after["sampling/tokens_per_second"] == before["sampling/tokens_per_second"]


def test_a_run_that_cannot_write_its_curves_has_the_same_results(job, finished, tmp_path, capsys):
    (tmp_path / "tensorboard").write_text("a file where the folder should be")
    assert main(job(tmp_path, FIELDS)) == 0
    assert capsys.readouterr().err.count("could not be updated") == 1
    assert chains(tmp_path) == chains(finished)
    assert results(tmp_path)["gate"] == results(finished)["gate"]


def pool_curves(folder, task, gate):
    backend = SimpleNamespace(workdir=Workdir.at(str(folder)), cost=Cost())
    return PoolCurves(SimpleNamespace(backend=backend, task=task), "unlabeled", gate)


def question(words, gold="yes", stop=None):
    texts = [f"The answer is {word}." if word != "?" else "Hm" for word in words.split()]
    sampled = [Chain(text, "length" if text == "Hm" else "stop") for text in texts]
    return Sampled(Question(words, "Is it?", answer=gold), tuple(sampled), stop)


def test_classes_and_early_stops_are_counted_as_in_the_results(tmp_path):
    pool = [question("yes yes yes yes")] * 2 + [question("yes yes yes yes", None)]
    pool += [question("no no no no"), question("? yes no ?", stop=EarlyStop("adaptive", 4))]
    pool.append(question("no no no NO"))  # two distinct chains are kept
    gate = Gate(max_entropy=0.3)
    followed, metrics = (
        pool_curves(tmp_path, TASKS["yes_no"], gate),
        GateMetrics(uncertified(gate, "")),
    )
    for decision in decide(pool, TASKS["yes_no"], gate):
        followed.add(metrics.add(decision))
    followed.finish()
    assert_ends_with(tmp_path / POOL, metrics.result())
    _, last = last_point(tmp_path / POOL)
    assert (last["kept_share/yes"], last["kept_share/no"]) == (0.5, 0.5)
    for row in metrics.result()["classes"]["rows"]:
        assert last[f"kept_share/{row['class']}"] == row["kept_share"]
    assert last["sampling/truncated"] == pytest.approx(1 / 6)


def test_a_tasks_vetoes_and_errors_are_left_to_the_final_reading(tmp_path, monkeypatch):
    update_at_every_chance(monkeypatch)
    verdicts = iter([True, True, False])  # so it raises on the fourth chain
    with named(Task("yes_no", verify=lambda answer: next(verdicts))) as name:
        followed = pool_curves(tmp_path, resolve(name, TaskFields()), Gate())
    with omissions.collecting() as left_out:
        followed.finished(question("yes yes no no"), 1, 1)
        followed.between_steps()
    assert not left_out
    assert last_point(tmp_path / POOL)[1]["gate/unreadable"] == 0.25


@pytest.mark.parametrize(("seconds_a_chain", "least_read"), [(1e-5, 0.95), (0.05, 0.001)])
def test_slow_reading_takes_a_small_share_of_the_time(
    tmp_path, monkeypatch, seconds_a_chain, least_read
):
    clock, task = SimpleNamespace(now=0.0), TASKS["yes_no"]

    def read_slowly(chain, asked):
        assert asked.answer is None
        clock.now += seconds_a_chain
        return "yes"

    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    followed = pool_curves(tmp_path, dataclasses.replace(task, read_answer=read_slowly), Gate())
    for done in range(1, 501):
        clock.now += 1
        followed.finished(question("yes yes yes yes"), done, 1)
        followed.between_steps()
    assert clock.now - 500 < 0.02 * clock.now + 5 + 16 * seconds_a_chain  # with the last update
    assert last_point(tmp_path / POOL)[1]["gate/questions_read"] > least_read * 500


def test_hosts_are_assumed_to_keep_host_0s_pace(tmp_path, monkeypatch):
    update_at_every_chance(monkeypatch)
    backend = SimpleNamespace(
        workdir=Workdir.at(str(tmp_path)), cost=Cost(useful_tokens=7, seconds=9)
    )
    model = SimpleNamespace(backend=backend, task=TASKS["yes_no"])
    followed = PoolCurves(model, "unlabeled", Gate(clustering="entailment"))
    backend.cost.useful_tokens, backend.cost.seconds = 107, 11
    followed.finished(question("yes ?"), 4, 4)
    followed.between_steps()
    expected = {
        "sampling/questions": 4,
        "sampling/tokens_per_second": 200,
        "sampling/truncated": 0.5,
    }
    assert last_point(tmp_path / POOL) == (4, expected)  # and no gate without its judge
