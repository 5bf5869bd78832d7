"""CSV files and workbooks: their layout, and the cells that spreadsheets rewrite."""

import datetime

import openpyxl
import pytest

from semicot_jax.answers import TASKS
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.errors import UserError


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="q.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return str(tmp_path / name)

    return saved


@pytest.fixture
def workbook(tmp_path):
    def workbook(number_format=None, hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
            if number_format:
                sheet["B2"].number_format = number_format
        book.save(tmp_path / "q.xlsx")
        return str(tmp_path / "q.xlsx")

    return workbook


def pairs(path, **columns):
    return [(question.text, question.answer) for question in read_questions(path, columns)]


REWRITTEN = {
    "(4)": "accounting",
    "($4.50)": "accounting",
    **dict.fromkeys(["5-", "( 4 )", "$ (4.00)", "(4)%", "(4%)", "5%-"], "accounting"),
    "2/Jan": "a date",
    "'007": "escaped",
    "2-Jan": "a date",
    "Mar-40": "a date",
    "01. Mai": "a date",
    "1.23457E+11": "last digits",
    "1E+15": "last digits",
    **dict.fromkeys(["#VALUE!", "#N/A", "#DIV/0!", "#NAME?", "#WERT!", "########"], "error value"),
}


@pytest.mark.parametrize("gold", REWRITTEN)
def test_golds_that_a_spreadsheet_rewrote_stop_the_run(saved, workbook, gold):
    table = saved(f"question,answer\nQ,{gold}\n"), workbook(S=[["question", "answer"], ["Q", gold]])
    for path in table:
        with pytest.raises(UserError, match=f"(line|row) 2: the answer .*{REWRITTEN[gold]}"):
            read_questions(path)
    assert pairs(saved(f"question,answer,notes\nQ,1,{gold}\n")) == [("Q", "1")]
    assert pairs(saved(f'{{"question": "Q", "answer": "{gold}"}}', "q.jsonl")) == [("Q", gold)]


@pytest.mark.parametrize(
    "gold",
    [
        "(1,2)",
        "(1,250)",
        "1,250",
        "1.5E+03",
        "6.02e23",
        "1.23456789012E+11",
        "1. Mai",
        "#tag",
        "5-7",
    ],
)
def test_similar_golds_are_kept(saved, gold):
    assert pairs(saved(f'question,answer\nQ,"{gold}"\n')) == [("Q", gold)]


def test_a_gold_that_repeats_an_option_is_kept(saved):
    assert pairs(saved("question,answer\nWhich? (1) red (2) blue,(2)\n"))[0][1] == "(2)"
    assert pairs(saved("question;A;B;answer\nQ;1,250;2,5;1,250\n"), choices="A,B")[0][1] == "1,250"


def test_damaged_questions_choices_and_chains_stop_the_run(saved):
    with pytest.raises(UserError, match=r"line 2: the question '#NAME\?' is a spreadsheet's"):
        pairs(saved("question\n#NAME?\n"))
    with pytest.raises(UserError, match="line 2: the choices '2-Jan' may be a date"):
        pairs(saved("question,A,B\nQ,2-Jan,1\n"), choices="A,B")
    with pytest.raises(UserError, match=r"line 2: the chains '#NAME\?'"):
        list(read_chains(saved("question,response\nQ,#NAME?\n")))


@pytest.mark.parametrize("gold", ["1,250", "1.250", "-12,500 kg", "€1.250"])
def test_three_digits_after_a_mark_are_ambiguous_between_semicolons(saved, gold):
    path = saved(f"question;answer;response\nRound {gold}.;{gold};It is 1.25.\n")
    with pytest.raises(UserError, match=r"q.csv, line 2: .*thousands or three decimals"):
        list(read_chains(path))


@pytest.mark.parametrize(
    ("gold", "number"),
    [("1,25", "1.25"), ("0,125", "0.125"), ("1.250,5", "1250.5"), ("1.1250", "1.125")],
)
def test_other_numbers_between_semicolons_are_read(saved, gold, number):
    [question] = read_questions(saved(f"question;answer\nWie viele sind es?;{gold}\n"))
    assert TASKS["number"].read_gold(question) == number


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,response\nTom has 3.\nHe buys 2. How many?,5\n", "line 2: the row ends before"),
        ("id,question,response\n1,Tom has 3.\nHow many?,5\n", "line 2: the row ends before"),
        ("id,question,response\n1,Tom has 3.\nHe, too, eats.\nHow many?,5\n", "line 2: the row"),
        ("question,response\nWhich is red?\nA) cod B) fox,B\n", "line 2: the row ends before"),
        ("question,response,answer\nQ,First add.\nSo it is 5.,5\n", "line 2: the row ends before"),
        ("question,response\nQ,First add.\nSo it is 5.\n", "line 3: the row ends before"),
        ("question,answer,response\nQ,5,Add.\nSo, 5\n", "line 3: the chains cell is missing"),
        ("question,answer,chains\nQ,5\n", "line 2: the chains cell is missing"),
        ('question,response\nP,5\n"Q"\n', "line 3: the chains cell is missing"),
        ("id,n,question,response\n1,1,Q,5\n2,2\n", "line 3: the question cell is missing"),
        ("question,answer,response\nQ,5,5\n(1 row)\n", "line 3: the row ends before"),
        ("```\nquestion,response\nQ,5\n```\nHope this helps, Bo\n", "line 4: a code fence"),
    ],
)
def test_rows_that_end_early_stop_the_run(saved, content, message):
    with pytest.raises(UserError, match=f"q.csv, {message}"):
        list(read_chains(saved(content)))


def test_a_broken_question_stops_a_pool_without_answers(saved):
    with pytest.raises(UserError, match="line 2: the row ends before the column 'answer'"):
        pairs(saved("question,answer\nTom has 3.\nHow many?,\n"))


@pytest.mark.parametrize(
    ("content", "answers"),
    [
        ("question,answer\nIs it 1?,1\nIs it 2?\nIs it 3?,3\nIs it 4?\n", ["1", None, "3", None]),
        ("id,question,answer\nq1,Add 1.,1\nq2,Add 2.\nq3,Add 3.\n", ["1", None, None]),
        ("question,answer,chain\nIt fails.,bug report\nPay me.,bill\n", ["bug report", "bill"]),
    ],
)
def test_short_rows_that_are_whole_are_read(saved, content, answers):
    assert [answer for _, answer in pairs(saved(content))] == answers


def test_rows_may_leave_out_empty_last_cells(saved):
    path = saved("question,answer,chain\nIs it 1?,1\nIs it 2?,2\nIs it 3?,3,It is.\n")
    assert pairs(path) == [(f"Is it {n}?", n) for n in "123"]
    assert pairs(saved("question,answer\nIs it 1?\nOr 2?\n")) == [
        ("Is it 1?", None),
        ("Or 2?", None),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "question,answer\nP,1\nQ,2\nTotal,3\n",
        "question,answer\nP,1\nQ,2\nGrand total:,3\nAverage,1.5\n",
        "id,question,answer\n1,P,1\n2,Q,2\nTOTAL,,3\n",
        "id,question,answer\n1,P,1\n2,Q,2\nTotal,2,3\n",
        "| question | answer |\n|---|--:|\n| P | 1 |\n| Q | 2 |\n| Total (2 rows) | 3 |\n",
        "Here it is:\n```csv\nquestion,answer\nP,1\nQ,2\n```\n\n",
    ],
)
def test_totals_and_code_fences_are_not_questions(saved, content):
    assert pairs(saved(content)) == [("P", "1"), ("Q", "2")]


def test_a_last_column_without_a_name_must_be_in_every_row(saved):
    assert pairs(saved("question,answer,\nP,1,0\nQ,2,1\n")) == [("P", "1"), ("Q", "2")]
    with pytest.raises(UserError, match="line 3: 3 cells"):
        pairs(saved("question,answer,\nP,1,\nHalve 1,000?,500\n"))


def test_a_total_elsewhere_is_data(saved):
    assert pairs(saved("question,answer\nTotal,noun\nAdd?,sum\n")) == [
        ("Total", "noun"),
        ("Add?", "sum"),
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('"Two" plus 3?\t5\nQ\t6\n', [('"Two" plus 3?', "5"), ("Q", "6")]),
        ('"Open\t5\nIs it 3"\t6\n', [('"Open', "5"), ('Is it 3"', "6")]),
        ('"""Two"" plus 3?"\t5\n', [('"Two" plus 3?', "5")]),
        ('"Two\n\tlines"\t5\n', [("Two\n\tlines", "5")]),
    ],
)
def test_tsv_with_and_without_quoting(saved, rows, expected):
    assert pairs(saved(f"question\tanswer\n{rows}", "q.tsv")) == expected


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (12.0, "General", "12"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
        (-1234.5, "#,##0;(#,##0)", "-1234.5"),
        (0.07, "0%", "7%"),
        (1 / 3, "# ?/?", "1/3"),
        (0.5, '0.0" km/h"', "0.5"),
        (7, "000", "007"),
        ("007", "@", "007"),
        (False, "General", "false"),
        (datetime.date(2026, 3, 11), "mm-dd-yy", "2026-03-11"),
        ("a_x000D_\nb", "General", "a\r\nb"),
    ],
    ids=str,
)
def test_typed_cells(workbook, value, number_format, expected):
    path = workbook(number_format, S=[["question", "answer"], ["Q", value]])
    assert pairs(path) == [("Q", expected)]


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        (datetime.date(2026, 1, 2), "d-mmm", "may be a date"),
        (datetime.date(1940, 3, 1), "mmm-yy", "may be a date"),
        (datetime.time(3, 4), "h:mm", "may be a date"),
        (1.2345678901234567e18, "General", "last digits"),
        ("=2+3", "General", "result was not saved"),
        ("x" * 40_000, "General", "was cut"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_typed_cells_that_lost_their_value(workbook, value, number_format, message):
    path = workbook(number_format, S=[["question", "answer"], ["Q", value]])
    with pytest.raises(UserError, match=f"q.xlsx, sheet 'S', row 2: the answer .*{message}"):
        pairs(path)


def test_the_table_is_found_among_sheets_titles_and_totals(workbook):
    table = [["Question"], [], [None, "Question", "Answer"], [None, "P", 1], [], [None, "Q"]]
    path = workbook(Notes=[["Made today"]], Data=[*table, ["Total", None, "=SUM(C4:C6)"]])
    assert [(q.id, q.text, q.answer) for q in read_questions(path)] == [
        (4, "P", "1"),
        (6, "Q", None),
    ]


def test_sheets_are_never_mixed_or_passed_over(workbook):
    sheets = {"train": [["question"], ["P"]], "test": [["question"], ["Q"]]}
    with pytest.raises(UserError, match=r"the sheets \['train', 'test'\] each have"):
        pairs(workbook(**sheets))
    assert pairs(workbook(hidden=["test"], **sheets)) == [("P", None)]
    with pytest.raises(UserError, match=r"row 1: no column 'prompt'.*columns\.question"):
        pairs(workbook(**sheets), question="prompt")


def test_a_zero_before_a_comma_is_no_group_of_thousands(saved):
    [question] = read_questions(saved("question;answer\nWhat is 1/8?;0,125\n"))
    with pytest.raises(UserError, match="line 2: cannot read the answer '0,125'"):
        TASKS["number"].read_gold(question)
