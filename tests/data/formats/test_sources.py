import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semicot_jax.data.formats import files
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.errors import UserError
from semicot_jax.records import Question

CLEAN = [Question("a", "Сколько, 二?", answer="007"), Question("b", "Two\nlines")]
CSV = 'id,question,answer\na,"Сколько, 二?",007\nb,"Two\nlines",\n'
ROWS = [
    {"id": "a", "question": "Сколько, 二?", "answer": "007"},
    {"id": "b", "question": "Two\nlines", "answer": None},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **columns):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_questions(str(tmp_path / name), columns)

    return read


SAVED = {
    "clean.csv": CSV,
    "excel.CSV": "\ufeff" + CSV.replace("\n", "\r\n") + ",,\r\n\r\n",
    "old_mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": 'sep=;\nid;question;answer\na;Сколько, 二?;007\nb;"Two\nlines"\n',
    "tabs.tsv": 'id\tquestion\tanswer\na\tСколько, 二?\t007\nb\t"Two\nlines"\t\n',
    "header.csv": CSV.replace("id,question,answer", ' ID , "Question",ANSWER '),
    "title.csv": 'Question\nExported "today, at noon\n\n' + CSV,
    "joined.csv": CSV.replace("\nb,", "\nid,question,answer\nb,"),
    "trailing.csv": CSV.replace("007", "007,").replace('lines",', 'lines",,'),
    "pasted.csv": CSV.replace(", 二", ",\xa0二"),
    "clean.jsonl": JSONL,
    "windows.jsonl": "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n"),
    "keys.jsonl": JSONL.replace('"question"', '"Question "'),
    "pandas.jsonl": JSONL.replace("null", "NaN") + '{"id": null, "question": ""}',
    "list.jsonl": json.dumps(ROWS, indent=2),
    "lines.json": JSONL,
    "list.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 2, "data": ROWS}, indent=2),
    "described.json": json.dumps({"prompt": "Solve these.", "data": ROWS}),
    "by_id.json": json.dumps({r["id"]: {k: r[k] for k in ("question", "answer")} for r in ROWS}),
    "wrapped_flat.json": json.dumps({"data": ROWS}),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_give_the_clean_result(read, name):
    assert read(name, SAVED[name]) == CLEAN


@pytest.mark.parametrize("answer", ["007", "1/2", "No", "None", "NA", "1.10", "1e3", "9" * 30])
def test_table_answers_stay_as_written(read, answer):
    assert read("q.csv", f"question,answer\nQ,{answer}\n")[0].answer == answer


@pytest.mark.parametrize("answer", ["0", "1.10", "1E3", "false", "9" * 5000], ids=lambda a: a[:6])
def test_json_answers_stay_as_written(read, answer):
    assert read("q.jsonl", f'{{"question": "Q", "answer": {answer}}}')[0].answer == answer


def test_parquet(tmp_path):
    answers = pa.array([0.1, float("nan"), None], pa.float32())
    table = pa.table({"id": [7, 8, 9], "question": ["P", "Q", "R"], "answer": answers})
    pq.write_table(table, tmp_path / "q.parquet")
    questions = read_questions(str(tmp_path / "q.parquet"))
    assert questions == [Question(7, "P", answer="0.1"), Question(8, "Q"), Question(9, "R")]
    assert questions[1].origin.endswith("q.parquet, row 2")


def test_a_missing_id_is_the_line_number(read):
    questions = read("q.jsonl", '{"question": "P"}\n\n{"question": "Q"}\n{"id":0,"question":"R"}')
    assert [q.id for q in questions] == [1, 3, 0]
    assert questions[1].origin.endswith("q.jsonl, line 3")
    assert [q.id for q in read("q.csv", 'question\n"P\nP"\nQ\n')] == [2, 4]


def test_nested_columns(read):
    row = {"turns": [{"text": "Be brief"}, {"text": "Q"}], "gold": {"value": [5]}, "a.b": "C"}
    columns = {"question": "turns.1.text", "answer": "gold.value", "chain": "a.b", "id": ""}
    assert read("q.jsonl", json.dumps(row), **columns) == [Question(1, "Q", (), "5", "C")]


def test_a_mapped_answer_column_may_be_absent_but_is_reported(read, caplog):
    assert read("q.csv", "Prompt\nQ\n", question="prompt", answer="gold") == [Question(2, "Q")]
    assert "no column 'gold'" in caplog.text


@pytest.mark.parametrize("column", ["answer", "chain"])
def test_a_worked_solution_gives_chain_and_answer(read, column):
    [question] = read("q.csv", f'question,{column}\nQ,"9*2 = $<<9*2=18>>18\n#### 18"\n')
    assert (question.chain, question.answer) == ("9*2 = $18", "18")


@pytest.mark.parametrize("chain", ["#### Step 1\nAdd.", "Add them.\n#### Done", "1 <<2 and 8>> 1"])
def test_other_chains_are_left_alone(read, chain):
    row = {"question": "Q", "answer": "4", "chain": chain}
    assert read("q.jsonl", json.dumps(row)) == [Question(1, "Q", (), "4", chain)]


BROKEN = [
    ("q.jsonl", JSONL + '{"question": "cut', "line 3: not valid JSON"),
    ("q.json", '[\n{"question": "Q"},\n]', "line [23]: not valid JSON"),
    ("q.jsonl", JSONL + '"text"', "line 3: expected"),
    ("q.jsonl", JSONL + "[" * 100_000, "line 3: .*nested too deeply"),
    ("q.jsonl", JSONL + JSONL, "line 3: the id 'a' is also that of .*line 1"),
    ("q.jsonl", '{"id":"2","question":"P"}\n{"question":"Q"}', "line 2: the id 2 .*line 1"),
    ("q.jsonl", '{"prompt": "Q"}', r"line 1: no column 'question' among \['prompt'\]"),
    ("q.jsonl", '{"question": {"stem": "Q"}}', "line 1: .*columns.question=COLUMN.stem"),
    ("q.jsonl", '{"question": "Q", "answer": [1, 2]}', "line 1: expected one text as the answer"),
    ("q.jsonl", "\n", "holds no questions"),
    ("q.csv", "question,answer\n", "holds no questions"),
    ("q.csv", "prompt,answer\nQ,1\n", "line 1: no column 'question'.*columns.question"),
    ("q.csv", "question,answer\nQ,1\n,2\n", "line 3: 'question' is empty"),
    ("q.csv", "question,answer\nQ,1,000\n", "line 2: 3 cells"),
    ("q.csv", "question,answer\nP,1\nHalve 1,000?,\n", "line 3: 3 cells"),
    ("q.csv", 'question,answer\n"P,1\nQ,2\n', "line 2: the double quotes"),
    ("q.csv", "question,answer,Answer\nQ,1,2\n", "line 1: two columns are named 'answer'"),
    ("q.csv", "question\nP\ncafé\n".encode("cp1252"), "line 3: not UTF-8"),
    ("q.csv", CSV.encode("utf-16"), "line 1: not UTF-8"),
    ("q.parquet", CSV, "not a readable Parquet file"),
    ("q.xlsx", CSV, "not a readable workbook"),
    ("q.xls", CSV, "is not a .jsonl"),
]


@pytest.mark.parametrize(("name", "content", "message"), BROKEN, ids=[b[2] for b in BROKEN])
def test_errors_name_the_file_the_line_and_the_cause(read, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(name, content)


def test_wrong_path_and_wrong_field(tmp_path):
    with pytest.raises(UserError, match="no such file"):
        read_questions(str(tmp_path / "q.csv"))
    with pytest.raises(UserError, match="no such file or folder"):
        read_questions(str(tmp_path / "shards"))
    with pytest.raises(UserError, match=r"columns\.prompt is no field"):
        read_questions(str(tmp_path / "q.csv"), {"prompt": "question"})


def test_long_cells_are_read_up_to_the_line_limit(read, monkeypatch):
    content = f"question\n{'x' * 200_000}\n"
    assert len(read("q.csv", content)[0].text) == 200_000
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 1000)
    with pytest.raises(UserError, match="line 2: longer than the limit of 1,000 characters"):
        read("q.csv", content)
