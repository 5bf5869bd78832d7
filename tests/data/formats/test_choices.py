import json

import pytest

from semicot_jax.data.formats.sources import read_questions
from semicot_jax.errors import UserError

COLORS = ["red", "dark blue", "green"]


@pytest.fixture
def read(tmp_path):
    def read(rows, **columns):
        path = tmp_path / "q.jsonl"
        path.write_text("".join(json.dumps({"question": "Q"} | row) + "\n" for row in rows))
        return read_questions(str(path), columns)

    return read


@pytest.mark.parametrize(
    "stored",
    [
        COLORS,
        json.dumps(COLORS),
        str(COLORS),
        "['red' 'dark blue'\n 'green']",
        "{'text': array(['red', 'dark blue', 'green'], dtype=object), 'label': ['A', 'B', 'C']}",
        ["A)red", "B)dark blue", "C)green"],
        ["A)A)red", "B)B)dark blue", "C)C)green"],
        ["(a) red", "(b) dark blue", "(c) green"],
        "A) red B) dark blue C) green",
        "a ) red , b ) dark blue , c ) green",
        "A. red\nB. dark blue\nC. green",
        "(A) red; (B) dark blue;\n(C) green",
        "red\ndark blue\ngreen",
        {"label": ["A", "B", "C"], "text": COLORS},
        [{"label": label, "text": text} for label, text in zip("ABC", COLORS, strict=True)],
        dict(zip("ABC", COLORS, strict=True)),
        dict(zip("CAB", ["green", "red", "dark blue"], strict=True)),
    ],
    ids=str,
)
def test_forms_of_choices(read, stored):
    [question] = read([{"choices": stored, "answer": "B"}])
    assert (list(question.choices), question.answer) == (COLORS, "B")


@pytest.mark.parametrize("choices", [("A. Lincoln", "G. Washington"), ("a", "b"), ("1.10", "007")])
def test_choices_that_only_look_lettered_or_numeric_are_kept(read, choices):
    assert read([{"choices": choices}])[0].choices == choices


def test_choices_in_one_column_each(read):
    rows = [{"x": "red", "y": "blue", "z": ""}]
    assert read(rows, choices="x,y,z")[0].choices == ("red", "blue")
    for columns in ("options", "x,w,y"):
        with pytest.raises(UserError, match="line 1: no column"):
            read(rows, choices=columns)


@pytest.mark.parametrize(
    "stored", ["red, blue", "['red' ... 'blue']", list("x" * 27), [{"a": "b"}]]
)
def test_choices_that_cannot_be_told_apart_are_refused(read, stored):
    with pytest.raises(UserError, match=r"line 1: .*choices"):
        read([{"choices": stored}])


def test_the_sources_own_labels_become_letters(read):
    choices = {"label": ["1", "2", "3"], "text": COLORS}
    assert read([{"choices": choices, "answer": "2"}])[0].answer == "B"


@pytest.mark.parametrize(
    ("choices", "stored", "expected"),
    [
        (COLORS, [1, 0, -1], ["B", "A", None]),
        (COLORS, [1, 3], ["A", "C"]),
        (COLORS, ["1", "0"], ["B", "A"]),
        (COLORS, [1.0, 3.0], ["A", "C"]),
        (COLORS, ["green", "b"], ["green", "b"]),
        (["2", "4", "6"], [2, 6], ["2", "6"]),
        (["2", "4", "6"], [2, 0], ["C", "A"]),
        (["2 km", "4 km", "6 km"], ["2"], ["2"]),
        (["1", "2", "3"], [1, 3], ["A", "C"]),
        (["-1", "5"], [-1], ["-1"]),
    ],
)
def test_integer_answers_are_read_the_one_way_that_fits_all(read, choices, stored, expected):
    questions = read([{"choices": choices, "answer": answer} for answer in stored])
    assert [question.answer for question in questions] == expected


@pytest.mark.parametrize(
    ("choices", "stored", "message"),
    [
        (COLORS, [1, 2], "line 1: .*from 0 or from 1"),
        (["3", "2", "1"], [3], "line 1: .*or quote one"),
        (COLORS, [0, 3], "line 2: the answer 3 names none"),
    ],
)
def test_ambiguous_integer_answers_are_refused(read, choices, stored, message):
    with pytest.raises(UserError, match=message):
        read([{"choices": choices, "answer": answer} for answer in stored])
