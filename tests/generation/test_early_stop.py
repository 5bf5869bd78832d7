import pytest
from etils import epath

import semicot_jax
from semicot_jax.answers import TASKS
from semicot_jax.consensus import early_stop
from semicot_jax.consensus.decision import decide
from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.generated import generate
from semicot_jax.main import main
from semicot_jax.records import Chain, EarlyStop, Question, Sampled
from semicot_jax.settings import Gate
from semicot_jax.workdir.chain_store import ChainStore
from semicot_jax.workflows import steps
from tests.outputs import chains, results, rows

POOL = {"data.test": "", "sampling.num_chains": 8}
LOSSLESS = POOL | {"sampling.early_stop": "lossless"}


def accepted(workdir):
    return {r["id"]: r["answer"] for r in rows(workdir / "decisions.jsonl") if r["accepted"]}


@pytest.fixture(scope="module")
def whole(job, tmp_path_factory):
    """All K chains, gated at each threshold."""
    workdir, found = tmp_path_factory.mktemp("whole"), {}
    for threshold in (0.2, 0.45):
        assert main(job(workdir, POOL | {"gate.max_entropy": threshold})) == 0
        found[threshold] = accepted(workdir)
    assert 0 < len(found[0.2]) < len(found[0.45])
    return workdir, found


def test_fewer_chains_give_the_same_decisions_and_are_topped_up_on_demand(job, whole, tmp_path):
    run, (full, expected), drawn = tmp_path / "run", whole, 0
    for threshold in (0.2, 0.45):
        assert main(job(run, LOSSLESS | {"gate.max_entropy": threshold})) == 0
        assert accepted(run) == expected[threshold]
        gate, lines = results(run)["gate"], rows(*run.glob("chains/*.jsonl"))
        assert gate["chains"] == 22 * 8 - gate["undrawn"] < 22 * 8
        assert {len(r["chains"]) + r.get("early_stop", {}).get("undrawn", 0) for r in lines} == {8}
        assert 0.3 not in [row["max_entropy"] for row in gate["thresholds"]]
        drawn += results(run)["cost"]["chains"]
    assert main(job(run, POOL)) == 0
    assert chains(run) == chains(full)
    drawn += results(run)["cost"]["chains"]
    assert drawn == 22 * 8


def test_select_never_takes_stopped_chains_for_all(job, whole, tmp_path, capsys):
    assert main(job(tmp_path / "run", LOSSLESS | {"gate.max_entropy": 0.2})) == 0
    for threshold in (0.2, 0.45):
        fields = {"workflow": "select", "data.chains": tmp_path / "run/chains"}
        assert main(job(tmp_path / "select", fields | {"gate.max_entropy": threshold})) == 0
        assert whole[1][0.2].items() <= accepted(tmp_path / "select").items()
        assert accepted(tmp_path / "select").items() <= whole[1][threshold].items()
        assert ("stopped early for another" in capsys.readouterr().out) == (threshold == 0.45)


def test_a_larger_k_draws_only_the_further_chains(job, whole, tmp_path):
    assert main(job(tmp_path, POOL | {"sampling.num_chains": 3})) == 0
    assert main(job(tmp_path, POOL)) == 0
    assert chains(tmp_path) == chains(whole[0])
    assert results(tmp_path)["cost"]["chains"] == 22 * 5


def test_a_lossy_rule_gates_the_chains_that_it_drew(job, whole, tmp_path):
    esc = POOL | {"sampling.early_stop": "esc"}
    assert main(job(tmp_path, esc)) == 0
    decisions = rows(tmp_path / "decisions.jsonl")
    stopped = [row for row in decisions if "early_stop" in row]
    assert {(len(row["answers"]), row["entropy"], row["accepted"]) for row in stopped} == {
        (5, 0, 1)
    }
    assert main(job(whole[0], esc)) == 0
    assert rows(whole[0] / "decisions.jsonl") == decisions


def test_an_ungated_control_gets_all_chains_or_is_refused(job, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(steps, "train_students", lambda *_: ({}, None))
    changes = {"train.steps": 1, "train.controls": "ungated", "evaluation.arms": ""}
    changes |= {"sampling.num_chains": 8, "sampling.early_stop": "lossless"}
    assert main(job(tmp_path / "run", LOSSLESS)) == 0
    given = {"data.unlabeled": "", "data.chains": tmp_path / "run/chains"}
    assert main(job(tmp_path / "other", changes | given)) == 2
    assert "were stopped early" in capsys.readouterr().err
    assert main(job(tmp_path / "run", changes)) == 0
    assert results(tmp_path / "run")["gate"]["undrawn"] == 0


def test_by_default_large_pools_draw_less_and_keep_the_same_chains(job, tmp_path, monkeypatch):
    for name, large in (("all", 23), ("fewer", 22)):
        monkeypatch.setattr(early_stop, "LARGE_POOL", large)
        assert main(job(tmp_path / name, POOL | {"gate.max_entropy": 0.3})) == 0
    assert results(tmp_path / "all")["gate"]["undrawn"] == 0
    assert results(tmp_path / "fewer")["gate"]["undrawn"] > 0
    assert rows(tmp_path / "fewer/selected.jsonl") == rows(tmp_path / "all/selected.jsonl") != []


def test_questions_that_stopped_early_weigh_as_much_as_others():
    question, cut, good = Question(1, "?", answer="3"), Chain("So", "length"), Chain("Answer: 3")
    pool = [Sampled(question, (good,) * 16), Sampled(question, (cut,), EarlyStop("lossless", 15))]
    gate = semicot_jax.gate(pool).figures
    assert (gate["truncated"], gate["unreadable"], gate["chain_accuracy"]) == (0.5, 0.5, 0.5)
    assert gate["reasons"] == {"accepted": 1, "no_answer": 1}


def test_an_interrupted_top_up_loses_no_chain(tmp_path):
    store, (first, second) = (
        ChainStore(epath.Path(tmp_path), {"seed": 0}, 3),
        generate(2, 1, "store"),
    )
    short, long = (Chain("a"),), (Chain("a"), Chain("b"))
    store.write_key()
    store.write([Sampled(first, short), Sampled(second, long), Sampled(second, short)])
    store.write([Sampled(first, long)])
    index = store.index([first, second], lambda sampled: sampled)
    store.drop_superseded(index)
    assert [sampled.chains for sampled in store.read([first, second], index)] == [long, long]
    assert [row["id"] for row in rows(*tmp_path.glob("*.jsonl"))].count(first.id) == 1


@pytest.mark.parametrize(
    ("name", "kind", "count"), [("aqua_k7", "choice", 7), ("last_letters_k40", "text", 40)]
)
def test_the_saving_on_recorded_chains(shared, name, kind, count):
    pool = list(read_chains(str(shared / f"data/recorded/{name}.jsonl")))
    strict = Gate(max_entropy=0)
    stopped = list(map(Stopper("lossless", count, TASKS[kind], strict).stopped, pool))
    early, late = (
        [d.accepted and d.majority for d in decide(each, TASKS[kind], strict)]
        for each in (stopped, pool)
    )
    assert early == late
    saved = 1 - sum(len(sampled.chains) for sampled in stopped) / (count * len(pool))
    print(f"{name}: {saved:.1%} fewer chains")
    assert saved >= 0.3
