import json
import operator
import re
import time
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.answers import arithmetic_ok

WRONG = [
    "Then he has 56 * 5 = 70.",
    "13 - 5 = 10",
    "25 / 4 = 5",
    "2 + 2 = 4. Then 4 x 3 = 13.",
    "2 + 3 = 5 * 2 = 11",
    "2 + 3 = 6 * 2 = 12",
    "2 + 3 = 5 = 6",
    "Total = 3 × 4 = 14 apples",
    "That is a total of 12 ÷ 4 = 5 boxes.",
    "She pays $1,200 + $300 = $1,600.",
    "He has <<3*4=13>>13 pens.",
    "He has 3 * 4 = <<3*4=12>>13 pens.",
    r"$\frac{1}{2} + \frac{1}{3} = \frac{2}{5}$",
    r"\[ 6 \times 7 = \boxed{48} \]",
    "**6 * 7 = 48**",
    "- Apples: 6 * 7 = 48",
    "6 * 7\n= 48",
    "(so 6 * 7 = 48)",
    "3 minutes/hole * 30 holes = 95 minutes",
    "20 apples - 5 apples = 10 apples",
    "5 boys + 3 girls = 9 students",
    "2 hours * 60 minutes/hour = 130 minutes",
    "20% of 50 = 15",
    "1.5 + 1.2 = 2.8",
    "10 / 3 = 3.5",
    "25 / 4 = 6 remainder 3",
    "25 / 4 = 6r3",
    "48 * 21 ≈ 500",
    "2^3 = 6",
    "2(3 + 4) = 10",
    "A = (1 - 7 * -5) = (1 - 35) = -34",
    "In 3 days he eats 3 * 4 = 13 eggs.",
    "Janet sells 16 - 3 - 4 = 8 duck eggs a day.",
    "He earns 3 * 4 = 15 dollars for 3 hours of work.",
    "She has 13 - 5 = 10 (the rest were eaten).",
    "He saves an average of 20 / 4 = 8.",
    "The difference is 13 - 5 = 10.",
    "6 times 7 = 48",
    "The $5 pens cost 5 * 4 = $25.",
]
RIGHT = [
    "2+3=5*2=10",
    "4 + 4 = 2 * 8 = 16",
    "1/4 + 1/4 = 1/2 * 8 = 4",
    "0.1 + 0.2 = 0.3",
    "10 / 3 = 3.33",
    "2 / 3 = 0.66",
    "2 / 3 = 0.666...",
    r"1 / 3 = 0.\overline{3}",
    "10 / 3 = 3.33 * 3 = 10",
    "0.1 * 7 = 0.7000000000000001",
    "0.33 * 300 = 100",
    "25 / 4 = 6",
    "25 / 4 = 7 buses",
    "25 / 4 = 6 R 1",
    "25 ÷ 4 = 6 with a remainder of 1",
    "25 / 4 = 6 1/4",
    r"48 \times 21 \approx 1000",
    "48 * 21 = about 1000",
    "20 / 50 = 40%",
    "20 / 50 * 100 = 40%",
    "20 / 50 * 100% = 40%",
    "20% of 50 = 10",
    "50 + 10% = 55",
    "100% - 20% = 80%",
    "6 / 1/2 = 12",
    "1/2 / 1/4 = 2",
    "30 * 4 = 2 hours",
    "25 cents * 4 = $1",
    "2 hours * 3 = 360 minutes",
    "4 * 500,000 = 2 million",
    "5 * 3 = $15,000",
    "2 *$3*$4 = $24",
    "2**3 = 8",
    "-2^2 = -4",
    "3² + 4² = 25",
    "5 − 8 = −3",
    "- 3 + 4 = 7",
    "- 3 + 4 = 1",
    "12 = 3 * 4",
    "Step 1: 3 + 4 = 7, 7 * 2 = 14",
    "5 (apples) + 3 (pears) = 8",
    "1 1/2 + 1 = 2.5",
    "3 + 4 = 7 -> 7 * 2 = 14",
    "3 + 4 = 7\n- 2 are left",
]
UNCHECKED = [
    "",
    "The answer is 12.",
    "x = 4",
    "2x + 3 = 7",
    "x + 3 + 4 = 9",
    "x - 3 + 4 = 9",
    "3 + 4 = 2x",
    "6 + 4 = 2 * y",
    "6 + 4 = 2 times the number",
    "apples + 3 * 2 = 9",
    "half of 10 + 2 = 7",
    "twice 3 + 4 = 10",
    "sqrt(4 + 5) = 3",
    r"\sqrt{4 + 5} = 3",
    "max(3, 4 + 1) = 9",
    "25 % 4 + 1 = 2",
    "3! + 1 = 7",
    "3 * 2 * 1 = 3!",
    "1500 - 500 = 0.05(sales)",
    "1 hour = 60 minutes",
    "Day 1 = 3 + 4",
    "4:30 + 2 = 6:30",
    "9 + 5 = 2 pm",
    "3,5 + 1 = 4,5",
    "1 000 + 5 = 1005",
    "3 + 4 != 8",
    "3 + 4 <= 8",
    "3 + 4 >= 5",
    "2 + 2 = 5 is wrong",
    "2 feet + 6 inches = 30 inches",
    "3 cats + 2 hens = 16 legs",
    "75 + 60 = 2 hours 15 minutes",
    "1 / 0 = 5",
    "6 * 7 =",
    "3 +\n4 + x = 12",
    "500 cm^3 * 2 = 1000 cm^3",
    "5 m^2 * 3 = 15 m^2",
    "0.1 (number of minutes) + 1 = 0.15 (number of minutes)",
]
MEGABYTE = 2**20
HOSTILE = {
    "digits": "9" * MEGABYTE + " + 1 = 2",
    "brackets": "(" * MEGABYTE + "1 + 1" + ")" * MEGABYTE + " = 3",
    "shallower brackets": ("(" * 490 + "1+1" + ")" * 490 + "=2\n") * 200,
    "tower": "9^9^9^9 = 1\n" * 5000,
    "products": ("9^300*" * 160 + "1 = 1\n") * 200,
    "equals": "1=" * (MEGABYTE // 2),
    "notes": "<<" * (MEGABYTE // 2) + "=",
    "spaces": " " * MEGABYTE + "=",
    "lines": "\n" * MEGABYTE + "=",
    "commas": ("1," * 490 + "1+1=2\n") * 200,
    "fractions": r"\frac{" * (MEGABYTE // 6) + "=",
}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, False) for text in WRONG]
    + [(text, True) for text in RIGHT]
    + [(text, None) for text in UNCHECKED],
)
def test_verdict(text, expected):
    assert arithmetic_ok(text) is expected


def test_flags_nine_in_ten_faulty_chains(shared):
    rows = read_lines(shared / "data/steps/arithmetic.jsonl")
    flagged = [arithmetic_ok(row["chains"][0]) is False for row in rows if not row["valid"]]
    assert sum(flagged) >= 0.9 * len(flagged) > 0


def test_spares_valid_word_problems(shared):
    rows = read_lines(shared / "data/steps/word_problems.jsonl")
    assert False not in [arithmetic_ok(row["chains"][0]) for row in rows if row["valid"]]


@pytest.mark.parametrize("keep_notes", [True, False])
def test_spares_gold_solutions(shared, keep_notes):
    solutions = [row["answer"] for row in read_lines(shared / "data/benchmarks/gsm8k/train.jsonl")]
    verdicts = [arithmetic_ok(s if keep_notes else re.sub("<<.*?>>", "", s)) for s in solutions]
    assert verdicts.count(False) <= 0.01 * len(verdicts)
    assert verdicts.count(True) >= 0.9 * len(verdicts)


def combine(left, sign, right):
    operation = {"+": operator.add, "-": operator.sub, "*": operator.mul, "÷": operator.truediv}
    sign = "+" if sign == "÷" and not right[1] else sign
    return f"({left[0]} {sign} {right[0]})", operation[sign](left[1], right[1])


def combinations(parts):
    return st.builds(combine, parts, st.sampled_from("+-*÷"), parts)


NUMBERS = st.integers(-99, 99).map(lambda number: (str(number), Fraction(number)))
EXPRESSIONS = combinations(st.recursive(NUMBERS, combinations, max_leaves=4))


@given(EXPRESSIONS, st.integers(1, 50))
def test_agrees_with_fractions(expression, error):
    text, value = expression
    assert arithmetic_ok(f"So {text} = {value}.") is True
    if "÷" not in text:
        assert arithmetic_ok(f"So {text} = {value + error}.") is False


PIECES = [*"0123456789+-*/^()=≈%$.,:x \n²٣½‾", " = ", "<<", ">>", " of ", " hours", r"\frac", " R "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=16).map("".join), min_size=20))
def test_never_raises(texts):
    assert {arithmetic_ok(text) for text in texts} <= {True, False, None}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_text_is_cheap(name):
    start = time.process_time()
    assert arithmetic_ok(HOSTILE[name]) is not False
    assert time.process_time() - start < 3
