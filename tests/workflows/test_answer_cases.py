"""Runs `select` on files whose answers were once misread without a word."""

from pathlib import Path

import pytest

import semicot_jax
from tests.outputs import results, rows
from tests.selecting import line, select

CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.mark.parametrize(
    ("name", "needed"),
    [("yesno_as_number", "yes_no"), ("choice_as_number", "choice"), ("dates_default_type", "date")],
)
def test_answers_of_another_type_stop_the_run(tmp_path, capsys, name, needed):
    path = CASES / f"{name}.jsonl"
    assert select(tmp_path, path) == 2
    message = capsys.readouterr().err
    assert f"{name}.jsonl, line 1" in message and f"data.answer_type={needed}" in message
    assert not (tmp_path / "selected.jsonl").exists()
    decisions = semicot_jax.gate(path, answer_type=needed).decisions
    assert all(None not in each.answers and not each.accepted for each in decisions)
    with pytest.raises(semicot_jax.UserError, match=r"data\.answer_type"):
        semicot_jax.gate(path)


def test_a_few_answers_of_another_type_only_lose_their_votes(tmp_path):
    assert select(tmp_path, [line(4, 4), line(4, "yes")]) == 0
    assert rows(tmp_path / "decisions.jsonl")[1]["answers"] == ["4", None]


def test_units_decide_votes_and_scores_and_are_stored_apart(tmp_path):
    assert select(tmp_path, CASES / "units.jsonl") == 0
    beam, column = rows(tmp_path / "decisions.jsonl")
    assert (beam["answers"], beam["units"], beam["accepted"]) == (["5", "5"], ["kN", "N"], False)
    assert (column["answer"], column["unit"], column["accepted"]) == ("5000", "N", True)
    assert [(r["answer"], r["unit"]) for r in rows(tmp_path / "selected.jsonl")] == [("5000", "N")]
    gate = results(tmp_path)["gate"]
    assert (gate["precision"], gate["chain_accuracy"]) == (1, 0.75)


def test_a_json_answer_has_no_quotes(tmp_path):
    assert select(tmp_path, CASES / "json_answer_text.jsonl", "data.answer_type=text") == 0
    assert rows(tmp_path / "decisions.jsonl")[0]["answers"] == ["billing", "billing"]


def test_exported_chains_carry_no_control_tokens(tmp_path):
    assert select(tmp_path, CASES / "special_tokens.jsonl") == 0
    kept = rows(tmp_path / "selected.jsonl")
    assert len(kept) == 9
    assert not any("<" in row["chain"] + row["messages"][1]["content"] for row in kept)
    assert "<|im_start|>system" in kept[0]["question"]  # the user's own text stays as typed
