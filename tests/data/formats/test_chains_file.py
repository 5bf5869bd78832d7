import json
import tracemalloc

import pytest

from semicot_jax.data.formats.chains_file import read_chains, to_row
from semicot_jax.data.formats.joining import MAX_CHAINS
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question, Sampled


def write(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def test_round_trip(tmp_path):
    chains = (Chain(" 二\u2028\xa0\n", "length", (-0.1, -1e-30, float("-inf")), True), Chain(""))
    sampled = [
        Sampled(Question("007", "P", ("red", "blue"), "B"), chains),
        Sampled(Question(0, "Q", answer="1.10"), ()),
        Sampled(Question(5, "R"), (Chain("So 4."),)),
    ]
    assert list(read_chains(write(tmp_path / "c.jsonl", *map(to_row, sampled)))) == sampled
    assert set(to_row(sampled[2])).isdisjoint({"choices", "answer"})


def test_lines_are_never_merged_or_dropped(tmp_path):
    row = {"id": "same", "question": "Q", "model": "ignored"}
    rows = [row | {"chains": chains} for chains in (["a", None, 1.5, "cut \ud83d"], [], ["b"])]
    read = read_chains(write(tmp_path / "c.jsonl", *rows))
    assert [[c.text for c in s.chains] for s in read] == [["a", "", "1.5", "cut ?"], [], ["b"]]


def test_folders_and_globs_are_sorted_and_count_lines_on(tmp_path):
    for name in ("b.jsonl", "a.jsonl", "._a.jsonl", "c.txt", "deeper/d.jsonl"):
        write(tmp_path / name, {"question": name, "chains": []})
    for source in (tmp_path, tmp_path / "*.jsonl"):
        questions = [sampled.question for sampled in read_chains(str(source))]
        assert questions == [Question(1, "a.jsonl"), Question(2, "b.jsonl")]
        assert questions[1].origin.endswith("b.jsonl, line 1")
    with pytest.raises(UserError, match="found no data files"):
        list(read_chains(str(tmp_path / "x*.jsonl")))


def test_columns_reach_into_lists(tmp_path):
    path = write(tmp_path / "c.jsonl", {"prompt": "Q", "outputs": [{"text": "a"}, {"text": "b"}]})
    [sampled] = read_chains(path, {"question": "prompt", "chains": "outputs.text"})
    assert sampled == Sampled(Question(1, "Q"), (Chain("a"), Chain("b")))


def test_a_later_line_settles_how_answers_count(tmp_path):
    rows = [{"question": "Q", "choices": ["x", "y"], "answer": n, "chains": []} for n in (1, 0)]
    read = read_chains(write(tmp_path / "c.jsonl", *rows))
    assert [sampled.question.answer for sampled in read] == ["B", "A"]


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write(tmp_path / "c.jsonl", *[{"question": "Q", "chains": ["x" * 500] * 16}] * 1000)
    tracemalloc.start()
    try:
        count = sum(len(sampled.chains) for sampled in read_chains(path))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 16_000
    assert peak < 1_000_000  # the file has 8 MB


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({}, "no column 'chains'"),
        ({"chains": "one text"}, "'chains' must be a list"),
        ({"chains": [{"text": "a"}]}, "columns.chains=COLUMN.text"),
        ({"chains": [""] * (MAX_CHAINS + 1)}, "above the limit"),
        ({"chains": ["a", "b"], "finish_reasons": ["stop"]}, "for each of the 2 chains"),
        ({"chains": ["a"], "finish_reasons": ["over"]}, "unknown finish reason .over."),
        ({"chains": [], "early_stop": {"rule": "esc", "undrawn": None}}, "must be a count"),
        ({"chains": ["a"], "followed_up": ["false"]}, "one bool"),
        ({"chains": ["a"], "logprobs": [["x"]]}, "lists of numbers"),
    ],
)
def test_errors_name_the_line(tmp_path, row, message):
    path = write(tmp_path / "c.jsonl", {"question": "P", "chains": []}, {"question": "Q"} | row)
    with pytest.raises(UserError, match=f"c.jsonl, line 2: .*{message}"):
        list(read_chains(path))


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no questions"):
        list(read_chains(write(tmp_path / "c.jsonl")))


def test_recorded_chains_equal_a_plain_json_read(shared):
    paths = sorted((shared / "data/recorded").glob("*.jsonl"))
    rows = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    read = read_chains(str(shared / "data/recorded"))
    assert [(s.question.id, s.question.answer, [c.text for c in s.chains]) for s in read] == [
        (row["id"], row["answer"], row["chains"]) for row in rows
    ]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            ["length", "max_tokens", "MAX_TOKENS", "max_output_tokens", "abort", "content_filter"],
            "length",
        ),
        (["stop", "STOP", "end_turn", "stop_sequence", "eos_token"], "stop"),
        (["new_question"], "new_question"),
        ([None], None),
    ],
)
def test_other_samplers_finish_reasons_become_ours(tmp_path, written, expected):
    row = {"question": "Q", "chains": ["a"] * len(written), "finish_reasons": written}
    [sampled] = read_chains(write(tmp_path / "c.jsonl", row))
    assert {chain.finish_reason for chain in sampled.chains} == {expected}
