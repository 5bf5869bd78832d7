"""Where a run's task takes its labels and the order of its dates from."""

import json

import pytest

from semicot_jax.data.task import load_task
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question
from semicot_jax.settings import Data, Settings, TaskFields

QUESTION = Question(id=1, text="Which?")


@pytest.fixture
def file(tmp_path):
    def write(name, *answers):
        rows = (
            {"question": f"{name} {number}?", "answer": answer, "chains": ["a", "b"]}
            for number, answer in enumerate(answers)
        )
        (path := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return str(path)

    return write


def labels(workflow="job", seed=0, given=(), **data):
    data, task = Data(source="files", answer_type="label", **data), TaskFields(labels=given)
    return load_task(Settings(workflow=workflow, seed=seed, data=data, task=task)).classes(QUESTION)


def test_the_labels_are_those_of_the_whole_labeled_file_and_of_no_other(file):
    data = {
        "labeled": file("labeled", "spam", "ham", "spam", "eggs"),
        "unlabeled": file("pool", "secret"),
        "test": file("test", "hidden"),
    }
    assert labels(**data) == labels(seed=7, num_labeled=1, **data) == ("eggs", "ham", "spam")
    assert labels(given=("b", "a"), **data) == ("b", "a")


def test_select_takes_them_from_its_calibration_lines(file):
    chains = file("chains", "secret", "hidden")
    assert labels("select", chains=chains, calibration=file("held", 1, 0)) == ("0", "1")
    with pytest.raises(UserError, match=r"task\.labels.*data\.calibration"):
        labels("select", chains=chains)


def test_a_labeled_file_without_answers_names_the_column(file):
    with pytest.raises(UserError, match=r"task\.labels.*data\.columns\.answer"):
        labels(labeled=file("labeled", None, None))


def test_the_instruction_settles_the_order_of_a_date():
    fields = TaskFields(instruction="Answer as DD/MM/YYYY.", answer_format="DATE: {answer}")
    task = load_task(Settings(data=Data(answer_type="date"), task=fields))
    assert task.read_answer(Chain("DATE: 03/04/2026"), QUESTION) == "2026-04-03"
    assert task.read_gold(Question(1, "When?", answer="3/4/2026")) == "2026-04-03"
