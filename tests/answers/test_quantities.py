"""Tests decimal conventions, units, and answers of another type than the task's."""

import pytest

from semicot_jax.answers import TASKS, read_answer, read_gold, unit_of
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question

GERMAN, ENGLISH, SPANISH = "Wie viele sind es?", "How many are there?", "¿Cuántos tiene?"


@pytest.mark.parametrize(
    ("question", "text", "expected"),
    [
        (GERMAN, "Antwort: 27.000", "27000"),
        (GERMAN, "Antwort: 1.234.567,8", "1234567.8"),
        (GERMAN, "Antwort: 1,250 kg", None),
        (GERMAN, "5 / 4 = 1,250\nAntwort: 1,250 kg", "1.25"),
        (GERMAN, "Antwort: 1.250", "1250"),
        (GERMAN, "9 / 8 = 1.125\nAntwort: 1.125", "1.125"),
        (GERMAN, "So the total is 57,500 and the answer is 57,500.", "57500"),
        (GERMAN, '{"answer": 3.125}', "3.125"),
        (ENGLISH, "Dan pays 3 × 1,250 = 3,750.\n#### 3,750", "3750"),
        (GERMAN, "Antwort: 2.5", "2.5"),
        (GERMAN, "Antwort: 0.125", "0.125"),
        (GERMAN, "Antwort: 1'250", "1250"),
        (GERMAN, "2.5 × 0.45 = 1.125\nAntwort: 1.125", "1.125"),
        (GERMAN, "12.5 × 100 = 1,250\nAntwort: 1,250", "1250"),
        (GERMAN, "2,5 × 0.5 = 1.250\nAntwort: 1.250", None),
        (GERMAN, "Antwort: 27,000", "27000"),
        (GERMAN, r"Also $\boxed{4{,}5}$", "4.5"),
        (SPANISH, "La respuesta es 1.250.", None),
        (SPANISH, "12,5 × 100 = 1.250. La respuesta es 1.250.", "1250"),
        ("Сколько стоит билет?", "Ответ: 12 500,5", "12500.5"),
        (ENGLISH, "The answer is 27.000.", "27"),
        (ENGLISH, "The answer is 1,250.", "1250"),
        (ENGLISH, "Pairs such as (1,2) count. The answer is 1.250.", "1.25"),
        ("A pen is 1,50 €. What do 2000 cost?", "The answer is 3.000 €.", "3000"),
        (ENGLISH, "Das sind insgesamt 4,5.\nAntwort: 4,5", "4.5"),
    ],
)
@pytest.mark.parametrize("answer_type", ["number", "math"])
def test_the_decimal_convention_comes_from_the_question_and_chain(
    question, text, expected, answer_type
):
    assert read_answer(Chain(text), Question(0, question), answer_type) == expected


@pytest.mark.parametrize(
    ("gold", "expected"),
    [("4,50", "4.5"), ("27.000", "27000"), ("1.125", "1.125"), ("2,125", "2125")],
)
def test_a_gold_answer_may_have_been_written_by_a_program(gold, expected):
    assert read_gold(Question(0, GERMAN, answer=gold), "number") == expected


@pytest.mark.parametrize(
    "gold", ["(4)", "($1,200.50)", "5-", "2-Jan", "Jan-02", "1/2/2026", "#N/A"]
)
def test_a_gold_answer_that_a_spreadsheet_rewrote_is_refused(gold):
    with pytest.raises(UserError, match="A spreadsheet may have rewritten it"):
        read_gold(Question(0, ENGLISH, answer=gold), "number")


def answers(*written, answer_type="number", choices=()):
    question = Question(0, "What is it?", choices)
    return [read_answer(Chain(f"The answer is {w}."), question, answer_type) for w in written]


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("5 kN", "5 N", False),
        ("5 kN", "5000 N", True),
        ("5 kN", "5 Kilonewtons", True),
        ("5 kN", "5", True),
        ("5 kg", "5 m", False),
        ("5 mW", "5 MW", False),
        ("5 ms", "5 m", False),
        ("2 hours", "120 mins", True),
        ("2 hours", "2 days", False),
        ("36 km/h", "10 meters per second", True),
        ("60 mph", "60 miles an hour", True),
        ("5 miles a day", "5 miles", True),
        ("5 miles a day", "5 miles per week", False),
        ("25 cm²", "25 square centimetres", True),
        ("25 cm²", "25 cm", False),
        ("100 °C", "212 degrees Fahrenheit", True),
        ("0 °C", "273.15 K", True),
        ("100 °C", "100 °F", False),
        (r"\$0.50", "50 cents", True),
        ("$50", "50 cents", False),
        ("€5", "5 dollars", False),
        ("4 pm", "4 A.M", False),
        ("5 cats", "5 pins", True),
        ("5 in total", "5 feet", True),
        (r"$\boxed{5\,\text{kN}}$", r"$\boxed{5\ \mathrm{N}}$", False),
        (r"$\boxed{1.5 \text{ km}}$", r"$\boxed{1500\text{m}}$", True),
    ],
)
@pytest.mark.parametrize("answer_type", ["number", "math"])
def test_quantities_agree_only_if_their_units_do(first, second, agree, answer_type):
    task, (a, b) = TASKS[answer_type], answers(first, second, answer_type=answer_type)
    assert float(a) >= 0 <= float(b)
    assert task.cluster([a, b]) == task.cluster([b, a]) == [0, 0 if agree else 1]
    assert task.is_right(a, task.read_gold(Question(0, "What is it?", answer=second))) is agree


UNITS = """Kilometres amps kilos kgs Kg KN kOhm µF mM cm2 m/s2 N·m Nm kWh mAh Mbps GB mg/dL hPa mbar
    kVA Wb Bq mSv Å ksi kips lbf BTU knots Torr mmHg hp kcal rpm kmph tbsp acres decades centuries
    yrs Stunden км 千克 euros ¢"""


@pytest.mark.parametrize("unit", UNITS.split())
def test_pint_knows_each_unit_that_is_read(unit):
    ours, other = answers(f"5 {unit}", "5 K")
    assert unit_of(ours) and not TASKS["number"].equivalent(ours, other)


def test_a_bare_number_does_not_unite_two_units():
    found = answers("5", "5 kN", "5 N", "5 kN")
    assert (found, [*map(unit_of, found)]) == (["5"] * 4, [None, "kN", "N", "kN"])
    assert TASKS["number"].cluster(found) == [0, 0, 1, 0]


def test_an_option_is_matched_by_its_quantity():
    found = answers("5 N", "5000 N", "7", answer_type="choice", choices=("5 kN", "7 kN"))
    assert found == [None, "A", "B"]


@pytest.mark.parametrize(
    ("answer_type", "text", "other"),
    [
        ("number", "He would be 69. The answer is yes, at 69.", "yes_no"),
        ("number", "It takes 11 months. **No.**", "yes_no"),
        ("number", "6 * 7 = 42. The answer is B.", "choice"),
        ("number", "6 * 7 = 42, which is one option.\nSo we pick (A).", "choice"),
        ("number", "1 + 10 = 11. The answer is 11 March 2026.", "date"),
        ("number", "1 + 10 = 11. So the date is March 11, 2026.", "date"),
        ("number", "The answer is 2026-03-11.", "date"),
        ("number", "Antwort: 11. März 2026", "date"),
        ("number", "It has 2 million people. The answer is Paris.", "text"),
        ("number", "I was charged 2 times. The answer is billing.", "text"),
        ("number", r"The answer is \boxed{2\sqrt{3}}.", "math"),
        ("math", "He would be 69. So the answer is no.", "yes_no"),
        ("yes_no", "Yes, I can help. The answer is 12.", "number"),
        ("choice", "The answer is 12.", "number"),
        ("number", "The answer is 4 or 9.", None),
        ("number", "The answer is unknown.", None),
    ],
)
def test_an_answer_of_another_type_is_no_vote(answer_type, text, other):
    task, question = TASKS[answer_type], Question(0, "What is it?")
    assert task.read_answer(Chain(text), question) is None
    assert task.other_type(Chain(text), question) == other


@pytest.mark.parametrize(
    "text",
    [
        "Yes, I can help. 15 - 3 = 12.",
        "The answer is easy. 15 - 3 = 12.",
        "The answer is (B) 12.",
        "On May 5, he had 12 apples.",
        "The answer is no doubt 12.",
    ],
)
def test_a_number_among_such_words_is_still_read(text):
    assert read_answer(Chain(text), Question(0, "Can you count them?"), "number") == "12"
