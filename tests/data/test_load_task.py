"""Where a run's task takes its labels and the order of its dates from."""

import datetime
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semicot_jax import config
from semicot_jax.answers import Task
from semicot_jax.answers.resolve import named
from semicot_jax.data.formats.sources import read_questions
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


def test_a_stray_answer_is_pointed_out_once(file, caplog):
    labeled = file("labeled", *["spam", "ham"] * 5, "spma")
    assert labels(labeled=labeled) == labels(labeled=labeled) == ("ham", "spam", "spma")
    assert caplog.text.count("line 11: 'spma' makes a class of only one row") == 1


@pytest.mark.parametrize(
    "typed",
    ["'Food, Drink',women's,other (misc)", """['Food, Drink', "women's", 'other (misc)']"""],
)
def test_labels_on_a_command_line_keep_their_commas_and_brackets(typed):
    task = load_task(
        config.load_settings("custom", {"data.answer_type": "label", "task.labels": typed})
    )
    assert task.classes(QUESTION) == ("Food, Drink", "women's", "other (misc)")


def test_a_task_that_builds_on_label_gets_them_too(file):
    with named(Task("label")) as name:
        data = Data(source="files", answer_type=name, labeled=file("labeled", "spam", "ham"))
        assert load_task(Settings(data=data)).classes(QUESTION) == ("ham", "spam")


def test_the_instruction_settles_the_order_of_a_date():
    fields = TaskFields(instruction="Answer as DD/MM/YYYY.", answer_format="DATE: {answer}")
    task = load_task(Settings(data=Data(answer_type="date"), task=fields))
    assert task.read_answer(Chain("DATE: 03/04/2026"), QUESTION) == "2026-04-03"
    assert task.read_gold(Question(1, "When?", answer="3/4/2026")) == "2026-04-03"


def test_date_cells_are_read_as_their_day(tmp_path):
    midnight = datetime.datetime(2026, 3, 4)
    book = openpyxl.Workbook()
    for row in (["question", "answer"], ["When?", midnight]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    pq.write_table(pa.table({"question": ["When?"], "answer": [midnight]}), tmp_path / "b.parquet")
    task = load_task(Settings(data=Data(answer_type="date")))
    assert [*map(task.read_gold, read_questions(str(tmp_path)))] == ["2026-03-04"] * 2
