import subprocess
import sys

import pytest

from tests.outputs import results, rows
from tests.selecting import line, select


def test_decisions_are_exact_and_keep_every_line(tmp_path):
    big = 10**30
    lines = [
        line("1/2", "0.5", "0.50"),
        line(big, big + 1),
        line("1/3", "0.333333333333333333", "2/6", id="x"),
        line(5),
        line(),
    ]
    assert select(tmp_path, lines) == 0
    found = [(r["id"], r["answer"], r["reason"]) for r in rows(tmp_path / "decisions.jsonl")]
    assert found == [
        (1, "0.5", "accepted"),
        (2, None, "tie"),
        ("x", "1/3", "high_entropy"),
        (4, "5", "single_vote"),
        (5, None, "no_answer"),
    ]
    gate = results(tmp_path)["gate"]
    assert (gate["coverage"], gate["precision"], gate["chain_accuracy"]) == (0.2, None, None)
    assert [row["chain"] for row in rows(tmp_path / "selected.jsonl")] == lines[0]["chains"]


def test_an_edited_selected_file_stays_until_it_is_moved(tmp_path, capsys):
    assert select(tmp_path, [line(7, 7)]) == 0
    assert select(tmp_path, [line(7, 7, 7), {"question": "It has no chains."}]) == 2
    (selected := tmp_path / "selected.jsonl").write_text("mine")
    assert select(tmp_path, [line(8, 8)]) == 2
    assert "may hold your edits" in capsys.readouterr().err
    assert selected.rename(tmp_path / "mine.jsonl").read_text() == "mine"
    assert select(tmp_path, [line(8, 8)]) == 0


def test_only_a_sweep_minds_the_users_figures(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/accuracy.svg").write_text("mine")
    assert select(tmp_path, [line(7, 7)], "--config.sweep.seeds=1,2") == 2
    assert select(tmp_path, [line(7, 7)]) == 0
    assert (tmp_path / "figures/accuracy.svg").read_text() == "mine"


def test_a_kept_chain_ends_before_the_next_question(tmp_path):
    assert (
        select(tmp_path, [line(7, "7.\n\nQuestion: Ann has 8 pens. How many? The answer is 8")])
        == 0
    )
    assert [row["chain"] for row in rows(tmp_path / "selected.jsonl")] == ["The answer is 7."]


@pytest.mark.parametrize(
    ("audit", "verdicts", "kept"), [("after_vote", [False, True, None], 2), ("off", [None] * 3, 3)]
)
def test_a_chain_with_a_wrong_step_votes_but_is_not_kept(tmp_path, audit, verdicts, kept):
    chains = [f"{steps}The answer is 7." for steps in ("3 + 5 = 7. ", "3 + 4 = 7. ", "")]
    assert (
        select(tmp_path, [{"question": "How many?", "chains": chains}], f"gate.audit={audit}") == 0
    )
    (decision,) = rows(tmp_path / "decisions.jsonl")
    assert (decision["accepted"], decision["arithmetic_ok"]) == (True, verdicts)
    assert {row["chain"] for row in rows(tmp_path / "selected.jsonl")} == {*chains[-kept:]}
    counted = results(tmp_path)["gate"]["audit"]
    assert (counted["chains"], counted["wrong_step"]) == (3, 3 - kept)
    assert counted["right_by_wrong_step"] is None


def test_an_audit_before_the_vote_lets_a_sound_minority_win(tmp_path):
    chains = ["3 + 4 = 8. The answer is 8."] * 3 + ["3 + 4 = 7. The answer is 7."] * 2
    lines = [{"question": "How many?", "chains": chains}]
    for audit, winner in [("after_vote", "8"), ("before_vote", "7")]:
        assert select(tmp_path, lines, f"gate.audit={audit}", "gate.max_entropy=1") == 0
        assert rows(tmp_path / "decisions.jsonl")[0]["answer"] == winner


def test_a_gate_that_accepts_nothing_shows_looser_ones(tmp_path, capsys):
    assert select(tmp_path, [line(1, 1, 1, 2)]) == 0
    printed = capsys.readouterr().out
    assert "accepted nothing" in printed
    assert ["0.5", "1", "100.0%"] in [row.split() for row in printed.splitlines()]
    assert "0.4 " not in printed


def test_a_broken_file_leaves_the_last_results(tmp_path, capsys):
    assert select(tmp_path, [line(1, 1)]) == 0
    before = (tmp_path / "decisions.jsonl").read_text()
    assert select(tmp_path, [line(2, 2), line(1, 1, answer="many")]) == 2
    assert "in.jsonl, line 2" in capsys.readouterr().err
    assert (tmp_path / "decisions.jsonl").read_text() == before


def test_choices_with_the_number_type_name_the_setting(tmp_path, capsys):
    assert select(tmp_path, [line("(A)", "(A)", choices=["3", "4"])]) == 2
    assert "data.answer_type=choice" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "kind", "precision", "accepted"),
    [
        ("multiarith_k3", "number", 0.97, 225),
        ("gsm8k_k4", "number", 0.914, 88),
        ("aqua_k7", "choice", 0.914, 34),
        ("last_letters_k40", "text", 0.914, 106),
    ],
)
def test_the_default_gate_on_recorded_chains(shared, tmp_path, name, kind, precision, accepted):
    assert select(tmp_path, shared / f"data/recorded/{name}.jsonl", f"data.answer_type={kind}") == 0
    gate = results(tmp_path)["gate"]
    assert gate["precision"] >= precision
    assert gate["accepted"] >= accepted


def test_select_imports_no_model_library():
    code = (
        "import sys, semicot_jax.workflows.run, semicot_jax.workflows.select\n"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("audit", ["after_vote", "before_vote"])
def test_counts_right_answers_reached_through_a_wrong_step(tmp_path, audit):
    chains = [f"3 + {n} = 7. The answer is 7." for n in (4, 4, 5)]
    lines = [{"question": "How many?", "chains": chains, "answer": gold} for gold in "778"]
    assert select(tmp_path, lines, f"gate.audit={audit}", "gate.max_entropy=1") == 0
    found = results(tmp_path)["gate"]["audit"]
    assert (found["chains"], found["wrong_step"], found["right_by_wrong_step"]) == (9, 3, 2)


def test_a_signal_lets_sure_chains_outweigh_unsure_ones(tmp_path, capsys):
    # The chains for 1 have one very unsure stretch, and those for 2 are a little unsure throughout.
    logprobs = [[0.0] * 38 + [-3.0] * 2] * 3 + [[-0.3] * 40] * 2
    lines, loose = [line(1, 1, 1, 2, 2, logprobs=logprobs)], ("gate.max_entropy=1", "gate.window=2")
    found = {}
    for signal in ("entropy", "likelihood", "deepconf"):
        assert select(tmp_path, lines, f"gate.signal={signal}", *loose) == 0
        (found[signal],) = rows(tmp_path / "decisions.jsonl")
    assert [decision["answer"] for decision in found.values()] == ["1", "1", "2"]
    assert (
        found["deepconf"]["entropy"] < found["likelihood"]["entropy"] < found["entropy"]["entropy"]
    )
    assert select(tmp_path, [line(1, 1)], "gate.signal=likelihood") == 2
    assert "line 1: gate.signal=likelihood needs" in capsys.readouterr().err
