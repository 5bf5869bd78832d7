"""Learning from what another run's gate decided: its `selected.jsonl`, or its workdir."""

import dataclasses
import json

import pandas as pd
import pytest

from semicot_jax import config
from semicot_jax.data.load import load_data
from semicot_jax.data.task import load_task
from semicot_jax.errors import UserError
from semicot_jax.evaluation.decision_files import example_row
from semicot_jax.generation.generator import load_teacher
from semicot_jax.labeling.pool import label_pool
from semicot_jax.labeling.selected import SelectedPool, with_stored_threshold
from semicot_jax.main import main
from semicot_jax.records import Question

WORDING = {"task.system": "Be brief.", "task.instruction": "Show your work.\nThen stop."}
CHOICES = ("red", "dark, blue")
KEPT = [
    Question(
        7,
        'Is it "red"?\nOr not?',
        CHOICES,
        "B",
        "A long chain, with 1 + 1 = 3.\nThe answer is (B).",
    ),
    Question(7, 'Is it "red"?\nOr not?', CHOICES, "B", "The answer is (B)."),
    Question(2, "Which is Zoë's?", CHOICES, "A", "The answer is (A)."),
    Question(3, "Which is tested?", CHOICES, "A", "The answer is (A)."),
]
FORMS = {
    "selected.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "mine.csv": lambda table, path: table.to_csv(path),
    "mine.parquet": lambda table, path: table.to_parquet(path),
}


def settings_of(path, fields):
    given = {"workflow": "train", "data.chains": path, "data.answer_type": "choice"}
    return config.load_settings("custom", given | fields)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pool_of(path, fields):
    settings = settings_of(path, fields)
    data = load_data(settings, task := load_task(settings))
    return data, SelectedPool(load_teacher(settings, task, None), data, None)


@pytest.fixture
def kept():
    task = load_task(settings_of("", WORDING))
    return [example_row(example, task) | {"entropy": 0.25} for example in KEPT]


@pytest.fixture
def tested(tmp_path):
    row = {"question": "WHICH is tested", "choices": CHOICES[::-1], "answer": "A"}
    return {"data.test": write(tmp_path / "test.jsonl", [row])}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    "dropped", [(), ("messages",), ("id", "question", "choices", "answer", "chain", "entropy")]
)
def test_every_row_is_kept_in_its_place_except_test_questions(
    kept, tested, tmp_path, name, dropped, capsys
):
    table = pd.DataFrame(json.loads(json.dumps(kept))).drop(columns=list(dropped))
    FORMS[name](table, tmp_path / name)
    data, pool = pool_of(tmp_path / name, WORDING | tested)
    learned = [dataclasses.astuple(each.question)[1:5] for d in pool for each in d.kept]
    assert learned == [dataclasses.astuple(example)[1:5] for example in KEPT[:3]]
    assert [question.answer for question in data.splits.unlabeled] == [None, None]
    assert data.splits.removed == 1
    assert "rows, such as" not in capsys.readouterr().err


def test_a_test_question_is_found_under_an_unknown_instruction(kept, tested, tmp_path, capsys):
    path = write(tmp_path / "chats.jsonl", [{"messages": row["messages"]} for row in kept])
    data, _ = pool_of(path, tested | {"data.answer_type": "text", "data.test": ""})
    assert len(data.selected) == 3
    assert "has another prompt" in capsys.readouterr().err
    data, _ = pool_of(path, tested)
    assert not any("tested" in question.text for question in data.splits.unlabeled)


def test_an_edit_of_one_column_is_pointed_out(kept, tmp_path, capsys):
    kept[1]["chain"] = "The answer is (A)."
    _, pool = pool_of(write(tmp_path / "edited.jsonl", kept), WORDING)
    assert [each.question.answer for each in next(iter(pool)).kept] == ["B", "A"]
    said = capsys.readouterr().err
    for words in ("line 2, 'chain' and 'messages' differ", "line 2, the chain does not end in"):
        assert words in said
    assert "give different answers" in said


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda row: row | {"chain": " "}, "line 2: 'chain' is empty"),
        (lambda row: {"messages": row["messages"][:-1]}, "line 2: 'messages' must be a list"),
    ],
)
def test_a_row_without_its_chain_is_named(kept, tmp_path, change, named):
    with pytest.raises(UserError, match=named):
        pool_of(write(tmp_path / "edited.jsonl", [kept[0], change(kept[1])]), {})


@pytest.mark.parametrize(
    ("workflow", "field"), [("select", "chains"), ("sample", "chains"), ("select", "calibration")]
)
def test_pseudo_labels_never_pass_for_gold(kept, tmp_path, workflow, field, capsys):
    line = {"question": "Which?", "choices": CHOICES, "chains": ["(A)"] * 2}
    files = {"chains": write(tmp_path / "chains.jsonl", [line])}
    files[field] = write(tmp_path / "kept.jsonl", kept)
    flags = [f"--config.data.{name}={path}" for name, path in files.items()]
    flags += [f"--config.workflow={workflow}", "--config.data.answer_type=choice"]
    assert main(["--config=select", f"--workdir={tmp_path / 'run'}", *flags]) == 2
    assert "a gate has already kept" in capsys.readouterr().err


def test_sampled_chains_with_one_on_each_line_are_still_gated(kept, tmp_path):
    path = write(tmp_path / "sampled.jsonl", [example_row(example) for example in KEPT])
    named = write(tmp_path / "selected.jsonl", kept), {"data.columns.chains": "chain"}
    for settings in (settings_of(path, {}), settings_of(*named)):
        data = load_data(settings, load_task(settings))
        assert not data.selected
        assert [question.answer for question in data.splits.unlabeled] == ["B", "A", "A"]


@pytest.mark.parametrize(
    "logged",
    [
        lambda row, at: {"chain": row["chain"], "entropy": 0.1 + at},
        lambda row, at: {"completion": row["chain"], "messages": row["messages"]},
    ],
)
def test_a_samplers_own_columns_do_not_pass_for_the_gates(kept, tmp_path, logged):
    asked = [{name: row[name] for name in ("question", "choices", "answer")} for row in kept]
    lines = [asked[at] | logged(row, at) for at, row in enumerate(kept)]
    settings = settings_of(write(tmp_path / "sampled.jsonl", lines), {})
    data = load_data(settings, load_task(settings))
    assert not data.selected
    assert {question.answer for question in data.splits.unlabeled} == {"A", "B"}


def test_a_workdir_gives_its_last_pool_and_its_certified_threshold(tmp_path):
    says = [f"The answer is {answer}." for answer in "333455"]
    (tmp_path / "chains").mkdir()
    for shard, names in (("a", "zy"), ("b", "x")):
        lines = [{"id": name, "question": f"What is {name}?", "chains": says} for name in names]
        write(tmp_path / f"chains/{shard}.jsonl", lines)
    write(tmp_path / "decisions.jsonl", [{"id": name, "answers": [*"3334"]} for name in "xy"])
    stored = dataclasses.asdict(config.load_settings("custom"))
    write(tmp_path / "config.json", [{"format_version": 1, "config": stored}])
    gate = {"max_entropy": 0.5, "certified": True, "calibration": {"questions": 99}}
    write(tmp_path / "results.json", [{"gate": gate}])

    def decided(fields):
        settings = settings_of(tmp_path, {"data.answer_type": "number"} | fields)
        data = load_data(settings, task := load_task(settings))
        pool = with_stored_threshold(label_pool(load_teacher(settings, task, None), data, (), None))
        found = [(d.question.id, len(d.chains), d.accepted) for d in pool]
        return found, pool.calibration.metrics["certified"]

    assert decided({}) == ([("x", 4, True), ("y", 4, True)], True)
    assert decided({"gate.target_precision": 0.99}) == ([("x", 4, False), ("y", 4, False)], False)
    # Unanimity that the other run fell back to holds too, unless this run names a fallback.
    stored["gate"]["fallback_entropy"] = 0.0
    write(tmp_path / "config.json", [{"format_version": 1, "config": stored}])
    write(tmp_path / "results.json", [{"gate": gate | {"max_entropy": 0, "certified": False}}])
    write(tmp_path / "decisions.jsonl", [{"id": name, "answers": [*"333455"]} for name in "xy"])
    assert decided({}) == ([("x", 6, False), ("y", 6, False)], False)
    assert decided({"gate.fallback_entropy": 0.6}) == ([("x", 6, True), ("y", 6, True)], False)
    (tmp_path / "chains/b.jsonl").unlink()
    with pytest.raises(UserError, match=r"decisions\.jsonl, line 1: .* missing from chains/"):
        decided({})
