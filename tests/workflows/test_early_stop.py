import pytest

from semicot_jax.config import load_settings
from semicot_jax.data.chains_file import read_chains
from semicot_jax.main import main
from semicot_jax.settings import Gate
from semicot_jax.workflows import gating
from semicot_jax.workflows.early_stop import LARGE_POOL, Stopper
from tests.workflows.outputs import chains, results, rows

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
        assert sum(r.get("early_stop", {}).get("undrawn", 0) for r in lines) == gate["undrawn"]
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


def test_an_ungated_control_gets_all_chains(job, tmp_path):
    changes = {"sampling.early_stop": "lossless", "train.steps": 1, "train.controls": "ungated"}
    assert main(job(tmp_path, changes)) == 0
    assert results(tmp_path)["gate"]["undrawn"] == 0


def test_large_pools_stop_losslessly_by_default():
    settings = load_settings("custom")
    assert Stopper.of(settings, LARGE_POOL).rule == "lossless"
    assert Stopper.of(settings, LARGE_POOL - 1) is None


@pytest.mark.parametrize(
    ("name", "kind", "count"), [("aqua_k7", "choice", 7), ("last_letters_k40", "text", 40)]
)
def test_the_saving_on_recorded_chains(shared, name, kind, count):
    pool = list(read_chains(str(shared / f"data/recorded/{name}.jsonl")))
    stopper, stopped = Stopper("lossless", count, kind, Gate()), []
    for sampled in pool:
        question, drawn = sampled.question, sampled.chains
        used = next(n for n in range(1, count + 1) if stopper.enough(question, drawn[:n]))
        stopped.append(stopper.marked(type(sampled)(question, drawn[:used])))
    early, late = (
        [d.accepted and d.majority for d in gating.decide(each, kind, Gate())]
        for each in (stopped, pool)
    )
    assert early == late
    saved = 1 - sum(len(sampled.chains) for sampled in stopped) / (count * len(pool))
    print(f"{name}: {saved:.1%} fewer chains")
    assert saved >= 0.3
