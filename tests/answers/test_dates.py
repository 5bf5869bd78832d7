"""The answer type `date`, on replies and gold answers, and against `datetime`'s own formats."""

import datetime

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from semicot_jax.answers import TASKS
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question

DATE = TASKS["date"]
WHEN = "Today is March 1, 2026. What is the date in ten days?"
DAY = "2026-03-11"


def read(text, question=WHEN, finish_reason="stop"):
    return DATE.read_answer(Chain(text, finish_reason), Question(id=1, text=question))


def gold(answer, question="When?", chain=None):
    return DATE.read_gold(Question(1, question, answer=answer, chain=chain, origin="a.csv, line 2"))


SPELLINGS = [
    *["2026-03-11", "2026/3/11", "2026.03.11", "20260311", "2026-Mar-11", "2026年3月11日"],
    *["March 11, 2026", "march 11th 2026", "Mar. 11, 2026", "MARCH 11,2026", "11-Mar-2026"],
    *["11th of March 2026", "the eleventh of March, 2026", "11 Mar 2026", "11MAR2026"],
    *["Wednesday, March 11, 2026", "Wed. Mar. 11, 2026", "March 11, 2026 (Wednesday)"],
    *["11.03.2026", "11.3.2026", "11. März 2026", "11 mars 2026", "11 de marzo de 2026"],
    *["2026-03-11 00:00:00", "2026-03-11T00:00:00.000Z", "March 11, 2026 12:00:00 AM"],
    *["2026‑03‑11", "**March\xa011, 2026**", "11 марта 2026 года"],
]
REPLIES = [
    ("1 + 10 = 11, so the answer is March 11, 2026.", DAY),
    ("$\\boxed{\\text{March } 11^{\\text{th}}, 2026}$", DAY),
    ('{"reasoning": "It is after March 1, 2026.", "date": "2026-03-11"}', DAY),
    ("Answer: Wednesday, 11th of March 2026\nI added 10 days to March 1, 2026.", DAY),
    ("The answer is March 11, 2026, because March 1, 2026 is today.", DAY),
    ("The answer is March 11, 2026, ten days after March 1, 2026.", DAY),
    ("The answer is ten days after March 1, 2026, which is March 11, 2026.", DAY),
    ("The answer is March 1, 2026 + 10 days = March 11, 2026.", DAY),
    ("The answer is March 11, 2026, or 03/11/2026.", DAY),
    ("The answer is 03/11/2026 (March 11, 2026).", DAY),
    ("The answer is not March 10, 2026 but March 11, 2026.", DAY),
    ("The answer is March 10, 2026. Wait, the answer is March 11, 2026.", DAY),
    ("Ten days later it is March 11, 2026. The answer is March 11.", DAY),
    ("The answer is 11-Mar-26.", DAY),
    ("Ten days after March 1, 2026 is March 11, 2026.", DAY),
    ("So, the date will be Wednesday, March 11, 2026. That is in spring.", DAY),
    ("**Date:** 2026-03-11", DAY),
    ("March 11, 2026", DAY),
    ("March 11, 2026\nI counted ten days from March 1, 2026.", DAY),
    ("So the date is March 1, 2026.", "2026-03-01"),
    ("The answer is March 11.", "--03-11"),
    ("The answer is February 29.", "--02-29"),
    ("The answer is March 2026.", "2026-03"),
    ("The answer is December 25, 800.", "0800-12-25"),
    # These have no single date as their answer.
    ("The answer is February 29, 2026.", None),
    ("It is March 11, 2026. The answer is April 31, 2026.", None),
    ("The answer is 2026-13-01.", None),
    ("The answer is 2026-03-111.", None),
    ("The answer is March 32, 2026.", None),
    ("The answer is 32 March 2026.", None),
    ("The answer is March 11, 20266.", None),
    ("The answer is March 15, 44 BC.", None),
    ("The answer is 3/11/85.", None),
    ("The answer is March 11 or 12, 2026.", None),
    ("The answer is March 11-12, 2026.", None),
    ("The answer is 11 or 12 March 2026.", None),
    ("The answer is 11-12 March 2026.", None),
    ("The answer is March 11, 2026 or March 12, 2026.", None),
    ("The answer is 2026-03-11, 2026-03-12.", None),
    ("The answer is between March 11, 2026 and March 12, 2026.", None),
    ("The answer is the day after March 10, 2026.", None),
    ("The answer is March 1, 2026 + 10 days.", None),
    ("The answer is the second Wednesday of March 2026.", None),
    ("The answer is not March 11, 2026.", None),
    ("I don't think the answer is March 11, 2026.", None),
    ("It is March 11, 2026. The answer is Wednesday.", None),
    ("It is March 11, 2026. The answer is 10.", None),
    ("Today is March 1, 2026.", None),
    ("March 2, 2026 is tomorrow.", None),
    ("First, tomorrow is March 2, 2026.", None),
    ("Tomorrow is March 2, 2026. I add nine more days.", None),
    ("It might be March 11, 2026.", None),
    ("2026-03-02\n2026-03-03\n2026-03-04", None),
    ("<think>The answer is March 11, 2026.</think>I cannot tell.", None),
    ("You may 2 times try.", None),
]


def test_spellings():
    assert {each: gold(each) for each in SPELLINGS} == dict.fromkeys(SPELLINGS, DAY)
    stated = {each: read(f"The answer is {each}.") for each in SPELLINGS}
    assert stated == dict.fromkeys(SPELLINGS, DAY)


def test_replies():
    assert [(text, read(text)) for text, _ in REPLIES] == REPLIES


@pytest.mark.parametrize(
    ("question", "working", "expected"),
    [
        ("What is the date tomorrow in MM/DD/YYYY?", "", "2026-03-04"),
        ("Today is 25/12/2025. Give the date in MM/DD/YYYY.", "", "2026-03-04"),
        ("When? Use dd/mm/yyyy.", "", "2026-04-03"),
        ("Today is 25/12/2025. When is it?", "", "2026-04-03"),
        ("When?", "Yesterday was 02/28/2026. ", "2026-03-04"),
        ("When?", "We get to 3 April 2026. ", "2026-04-03"),
        ("When?", "", "03/04/2026"),
        ("What is 30 days before April 3, 2026?", "It is April 3, 2026. ", "03/04/2026"),
        ("Today is 25/12/2025. When is it?", "That is 12/25/2025. ", "03/04/2026"),
        ("Turn this from DD/MM/YYYY into MM/DD/YYYY.", "", "03/04/2026"),
    ],
)
def test_the_order_of_day_and_month_is_never_guessed(question, working, expected):
    assert read(f"{working}The answer is 3/4/2026.", question) == expected


def test_a_cut_chain_votes_only_with_a_whole_date():
    assert read("The answer is March 1", finish_reason="length") is None
    assert read("The answer is March 11, 2026.\nTo check", finish_reason="length") == DAY


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("03/04/2026", "either number may be the month.*task.instruction"),
        ("46092", "A spreadsheet may have rewritten it"),
        ("2026-02-30", "a date that exists"),
        ("3/25/26", "a year of four digits"),
        ("2026-03-10T23:00:00Z", "cannot read"),  # midnight of March 11 in Paris
        ("2026-03-11 to 2026-03-12", "cannot read"),
        ("Wednesday", "to label"),
    ],
)
def test_an_unreadable_gold_date_is_explained(answer, message):
    with pytest.raises(UserError, match=f"a.csv, line 2: .*{message}"):
        gold(answer)


def test_gold_dates_as_programs_save_them():
    assert gold("1773187200000") == gold("03/11/2026", "What is the date in MM/DD/YYYY?") == DAY
    assert gold("3/25/2026 0:00") == gold("25/03/2026") == "2026-03-25"


def test_a_pseudo_label_that_was_kept_as_written_can_be_learned():
    for chain in ("The answer is 3/4/2026.", "<due>3/4/2026</due>", ""):
        assert gold("03/04/2026", chain=chain) == "03/04/2026"


def test_an_answer_may_say_more_than_the_gold_date_but_not_less():
    assert DATE.is_right(DAY, "2026-03") and DATE.is_right(DAY, "--03-11")
    for answer in ("2026-03", "--03-11", "03/11/2026", "2025-03-11"):
        assert not DATE.is_right(answer, DAY)


def test_a_date_under_number_suggests_date():
    with pytest.raises(UserError, match=r"change data\.answer_type to date"):
        TASKS["number"].read_gold(Question(1, "When?", answer=DAY))


def test_a_step_across_the_end_of_a_month_is_no_fault():
    assert DATE.verify("31 + 1 = 1 January", Question(1, WHEN)) is not False


@seed(0)
@settings(max_examples=60, deadline=None)
@given(st.dates(datetime.date(1000, 1, 1), datetime.date(2999, 12, 31)))
def test_any_day_in_any_format_is_read_as_itself_or_left_as_written(day):
    for form in ("%Y-%m-%d", "%B %d, %Y", "%A, %d %B %Y", "%a %b %d %Y", "%d-%b-%Y", "%d.%m.%Y"):
        assert read(f"The answer is {day:{form}}.", "When?") == gold(f"{day:{form}}") == str(day)
    for form, name in (("%m/%d/%Y", "MM/DD/YYYY"), ("%d/%m/%Y", "DD/MM/YYYY")):
        written = f"{day:{form}}"
        assert read(f"The answer is {written}.", f"When, in {name}?") == str(day)
        is_plain = day.day > 12 or day.day == day.month
        assert read(f"The answer is {written}.", "When?") == (str(day) if is_plain else written)
    for partial in (f"{day:%Y-%m}", f"{day:--%m-%d}"):
        assert read(f"The answer is {partial}.", "When?") == gold(partial) == partial
