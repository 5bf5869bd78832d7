import json
import shutil
import types

import datasets
import numpy as np
import pandas as pd
import pytest

import semicot_jax
from semicot_jax.model.recorded_prompt import RECORD
from semicot_jax.records import Sampled
from semicot_jax.sampling.sampler import Sampler
from tests.labeling.test_certified import POOL, SPLIT, labeled
from tests.outputs import rows
from tests.selecting import line, select, write


def test_gate_equals_select(tmp_path):
    calibration = labeled((SPLIT, 1, 30))
    path = write(tmp_path / "calibration.jsonl", calibration)
    assert select(tmp_path, POOL, f"data.calibration={path}") == 0
    for found in (
        semicot_jax.gate(POOL, calibration=calibration),
        semicot_jax.gate(tmp_path / "in.jsonl", calibration=path),
    ):
        assert found.figures["certified"]
        assert found.kept == rows(tmp_path / "selected.jsonl")


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([line(1), "text"], {}, "chains, item 2: expected"),
        ([line(1)], {"max_entropi": 1}, "Did you mean gate.max_entropy"),
        ([line(1)], {"answer_type": "integer"}, "one of number"),
        ([line(1)], {"answer_type": "text", "task": "text"}, "only one of them"),
    ],
)
def test_a_mistake_is_a_user_error(lines, options, message):
    with pytest.raises(semicot_jax.UserError, match=message):
        semicot_jax.gate(lines, **options)


def test_a_model_samples_what_the_job_does(tiny_llama, tmp_path):
    asked = [
        {"id": name, "question": f"How many {name}?", "answer": 3} for name in ("pens", "hats")
    ]
    shown = [{"question": "And cups?", "answer": 2, "chain": "Two."}]
    fields = {"model.name": tiny_llama[0], "compilation_cache": "", "train.steps": 0}
    fields |= {"sampling.num_chains": 2, "sampling.max_new_tokens": 4, "sampling.follow_up": False}
    files = {
        "data.labeled": write(tmp_path / "l.jsonl", shown),
        "data.unlabeled": write(tmp_path / "u.jsonl", asked),
    }
    results = semicot_jax.run("custom", tmp_path / "run", fields | files)
    stored = {row["id"]: row["chains"] for row in rows(*tmp_path.glob("run/chains/*.jsonl"))}

    model = semicot_jax.Model(tiny_llama[0], fields)
    sampled = model.sample(asked, shown)
    assert [[chain.text for chain in s.chains] for s in sampled] == [stored["pens"], stored["hats"]]
    assert semicot_jax.gate(sampled).figures["reasons"] == results["gate"]["reasons"]
    assert semicot_jax.gate(model.sample(asked, shown, temperature=0)).figures["greedy_copies"] == 2
    with pytest.raises(semicot_jax.UserError, match="questions, item 2: its 1,000,008 bytes"):
        model.sample(["Short?", "x" * 10**6])


def test_a_model_takes_a_task_and_an_export_supplies_its_own(tiny_llama, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_llama[0], tmp_path / "export")
    recorded = {"data.answer_type": "label", "task.labels": ["cat", "dog"], "task.system": "Sort."}
    (folder / RECORD).write_text(json.dumps({"fields": recorded}))

    def reply_with_the_prompt(self, request, questions):
        for each in questions:
            text = " ".join(turn["content"] for turn in request.prompt(each))
            yield Sampled(each, (semicot_jax.Chain(text),))

    monkeypatch.setattr(Sampler, "sample", reply_with_the_prompt)
    model = semicot_jax.Model(folder, {"compilation_cache": ""})

    def words(*shown, **task):
        text = model.sample("Which?", shown, **task)[0].chains[0].text
        return [word for word in ("Sort.", "cat, dog", "ant, bee", "PET:") if word in text]

    assert words() == ["Sort.", "cat, dog"]
    assert words(answer_type="number") == ["Sort."]
    assert words(system="", answer_format="PET: {answer}") == ["cat, dog", "PET:"]
    shown = [{"question": "And?", "chain": "Small.", "answer": pet} for pet in ("bee", "ant")]
    own = semicot_jax.Task("label", verify=lambda answer: True)
    assert words(*shown, task=own, labels=()) == ["Sort.", "ant, bee"]


def test_reads_what_notebooks_hold():
    yes = ["The answer is yes."] * 2
    frame = pd.DataFrame(
        {"q": ["P", "Q"], "chains": [np.array(yes)] * 2, "answer": ["yes", pd.NA], 0: 1}
    )
    features = datasets.Features(
        q=datasets.Value("string"),
        chains=[datasets.Value("string")],
        answer=datasets.ClassLabel(names=["yes", "no"]),
    )
    dataset = datasets.Dataset.from_dict({"q": ["P"], "chains": [yes], "answer": [0]}, features)
    for lines in (frame, dataset):
        figures = semicot_jax.gate(lines, "yes_no", columns={"question": "q"}).figures
        assert (figures["precision"], figures["precision_n"]) == (1, 1)
    reply = types.SimpleNamespace(index=7, text="The answer is 5.", finish_reason="stop")
    output = types.SimpleNamespace(request_id="a", prompt=None, outputs=[reply] * 2)
    (row,) = semicot_jax.gate([output], questions=[{"id": "a", "question": "Q"}]).kept
    assert (row["question"], row["answer"]) == ("Q", "5")


def test_a_file_in_another_encoding(tmp_path):
    (path := tmp_path / "c.csv").write_text("question,chain\nCafés?,It is 2.\n", "cp1252")
    assert semicot_jax.gate(path, encoding="cp1252").decisions[0].question.text == "Cafés?"


def test_the_most_chains_that_a_line_may_have():
    (decision,) = semicot_jax.gate([line(*[1] * 9999, 2)], max_entropy=0.1).decisions
    assert (decision.accepted, len(decision.chains)) == (True, 10_000)
