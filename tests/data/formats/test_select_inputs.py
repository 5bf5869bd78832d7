"""Gives `select` files as people save them, from the command line."""

import gzip
import json

import pytest

from tests.selecting import select

CHOICE = "data.answer_type=choice"
OPTIONS = {
    "question": "Which is a mammal?",
    "options": ["cod", "cat", "ant", "hen"],
    "answer": "B",
    "chains": ["The answer is (B).", "It has fur. The answer is (B)."],
}
FILES = {
    "unmapped_options.jsonl": json.dumps(OPTIONS),
    "unmapped_choices_merge.csv": """question,A,B,response
Which is true?,Cats bark,Fish swim,Fish do swim. The answer is (B).
Which is true?,Ice is hot,Rain is wet,Rain is wet. The answer is (B).
""",
    "semicolon_gold.csv": """question;answer;response
How many kg is 1 kg + 250 g?;1,250;The answer is 1.25.
How many kg is 1 kg + 250 g?;1,250;So 1 + 0.25 = 1.25. The answer is 1.25.
""",
    "gold_forms.csv": """question,answer,response
What is 3 minus 7?,(4),The answer is -4.
What is 2 minus 7?,5-,The answer is -5.
What is half of 1?,2-Jan,The answer is 1/2.
""",
    "linebreak_chains.csv": """question,response
Tom has 3 apples.
He buys 2. How many now?,The answer is 5.
Tom has 3 apples.
He buys 2. How many now?,3 + 2 = 5. The answer is 5.
""",
    "pandas.csv": """,question,answer,chains
0,What is 1+1?,2,"['The answer is 2.', 'The answer is 2.']"
""",
    "pandas.json": """{"question":{"0":"What is 1+1?","1":"What is 2+1?"},"answer":{"0":2,"1":3},
"chains":{"0":["The answer is 2.","The answer is 2."],"1":["The answer is 3.","The answer is 3."]}}
""",
    "quote.tsv": 'question\tresponse\n"Two" plus 3?\tThe answer is 5.\n"Two" plus 3?\tSo 5.\n',
}


def run(tmp_path, name, *overrides):
    (tmp_path / name).write_text(FILES[name])
    return select(tmp_path / "run", tmp_path / name, *overrides)


def majorities(tmp_path):
    rows = map(json.loads, (tmp_path / "run/decisions.jsonl").read_text().splitlines())
    return [row["answer"] for row in rows]


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("unmapped_options.jsonl", [CHOICE], "data.columns.choices=options"),
        ("unmapped_choices_merge.csv", [CHOICE], "data.columns.choices=A,B"),
        ("semicolon_gold.csv", [], "line 2: the answer '1,250' may have thousands or three"),
        ("gold_forms.csv", [], "line 2: the answer '(4)' may be a negative number"),
        ("linebreak_chains.csv", [], "line 2: the row ends before the column 'response'"),
    ],
)
def test_files_that_stop_the_run(tmp_path, capsys, name, overrides, message):
    assert run(tmp_path, name, *overrides) == 2
    error = capsys.readouterr().err
    assert f"{name}, line" in error
    assert message in error


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("pandas.csv", [], ["2"]),
        ("pandas.json", [], ["2", "3"]),
        ("quote.tsv", [], ["5"]),
        ("unmapped_choices_merge.csv", [CHOICE, "data.columns.choices=A,B"], ["B", "B"]),
    ],
)
def test_files_that_are_read(tmp_path, name, overrides, expected):
    assert run(tmp_path, name, *overrides) == 0
    assert majorities(tmp_path) == expected


def test_a_mixed_folder_gives_all_its_questions(tmp_path):
    (folder := tmp_path / "mixed").mkdir()
    names = ["0.jsonl", "1.jsonl.gz", "2.json", "2.json", "3.JSONL", "4.ndjson"]
    for n, name in enumerate(names):
        line = {"question": f"What is {n}+1?", "chains": [f"The answer is {n + 1}."] * 2}
        with (gzip.open if name.endswith(".gz") else open)(folder / name, "at") as file:
            file.write(json.dumps(line) + "\n")
    assert select(tmp_path / "run", folder) == 0
    assert majorities(tmp_path) == list("123456")
