from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.answers import read_answer
from semicot_jax.records import Chain, Question


def read(text, question="How many are there?"):
    return read_answer(Chain(text), Question(0, question), "number")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("007", "7"),
        ("-0", "0"),
        ("+5", "5"),
        ("1,00,000", "100000"),
        ("1 000 000", "1000000"),
        ("12\u202f500", "12500"),
        (r"$12\,500$", "12500"),
        (r"$1,\!200$", "1200"),
        ("€4.50", "4.5"),
        ("-£3", "-3"),
        ("$-20", "-20"),
        ("Rs. 500", "500"),
        ("Rs.500", "500"),
        ("US$40", "40"),
        ("$5k", "5000"),
        ("5km", "5"),
        ("$1.2M", "1200000"),
        ("12, and 8 are gone", "12"),
        ("5 squared", None),
        ("none", None),
        ("60 km/h", "60"),
        ("$12/hour", "12"),
        ("25 cm²", "25"),
        (r"$25\text{ cm}^2$", "25"),
        (r"\(45^\circ\)", "45"),
        ("-5°C", "-5"),
        (r"$35\%$", "35"),
        ("1.5e3", "1500"),
        (r"$1.5 \times 10^{-3}$", "0.0015"),
        ("3 × 10⁸", "300000000"),
        ("2½", "2.5"),
        ("-1 1/2", "-1.5"),
        (r"$2\frac{1}{3}$", "7/3"),
        (r"$-\dfrac{2}{6}$", "-1/3"),
        (r"$\frac12$", "0.5"),
        (r"$0.1\overline{6}$", "1/6"),
        ("twenty-one", "21"),
        ("one", "1"),
        ("two thousand three hundred and five", "2305"),
        ("a hundred", "100"),
        ("two thirds", "2/3"),
        ("two and a half hours", "2.5"),
        ("negative four", "-4"),
        ("minus 4", "-4"),
        ("４２", "42"),
        ("٤٢", "42"),
        ("approximately 3.14", "3.14"),
        ("x = 5", "5"),
        ("*12*", "12"),
        ("`12`", "12"),
        ("__12__", "12"),
        ("<b>12</b>", "12"),
        ("4:00 PM", "4"),
        ("the 5th floor", "5"),
        ("3 dollars and 50 cents", "3.5"),
        ("17 (9 + 8)", "17"),
        ("17 (9 + 8 = 17)", "17"),
        ("17, since 20 - 3 is that", "17"),
        ("(3 + 4) * 2 = 7 * 2 = 14", "14"),
        ("3x4=12", "12"),
        ("5 apples + 3 apples = 8 apples", "8"),
        ("20% of 50 = 10", "10"),
        ("10/4 = 2.5", "2.5"),
        ("1/3 ≈ 0.33", "1/3"),
        ("3/4 or 75%", "0.75"),
        ("1/3, or about 0.33", "1/3"),
        ("2 hours, or 120 minutes", "2"),
        ("12, not 13", "12"),
        ("not 13 but 12", "12"),
        ("the sum of 3 and 4, which is 7", "7"),
        ("7 boxes with 6 pears each", "7"),
        ("4 or 9", None),
        ("4 apples or 9 apples", None),
        ("4, or maybe 5", None),
        ("between 4 and 6", None),
        ("4-6", None),
        ("4 to 6", None),
        ("3, 4, 5", None),
        ("9 + 8", None),
        ("2^10", None),
        ("2x + 1", None),
        (r"$3\sqrt{2}$", None),
        (r"$\frac{\sqrt{3}}{2}$", None),
        ("2π", None),
        ("4:45", None),
        ("1.2.3", None),
        ("3,5", None),
        ("not 5", None),
        ("greater than 5", None),
        ("unknown", None),
        ("2 hours 30 minutes", None),
    ],
)
def test_ways_to_write_a_number(written, expected):
    assert read(f"We have 900 to begin with. The answer is {written}.") == expected


@pytest.mark.parametrize(("unit", "expected"), [("minutes", "150"), ("hours", "2.5")])
def test_a_compound_amount_is_given_in_the_unit_asked_for(unit, expected):
    assert read("The answer is 2 hours and 30 minutes.", f"How many {unit} is it?") == expected


KITES = "A shop had 50 kites and sold 12. How many kites are left?"
BUSES = "70 pupils ride in buses of 20. How many buses are needed?"
GAMES = "Luke got 2 games and then 2 more, but 2 were broken. How many good games has he?"


@pytest.mark.parametrize(
    ("question", "text", "expected"),
    [
        (KITES, "After selling 12 of its 50 kites, the shop has 38.", "38"),
        (KITES, "Of the 50, 38 remain after 12 are sold.", "38"),
        (KITES, "50 - 12 = 38.\nI hope these 2 steps help!", "38"),
        (KITES, "50 - 12 = 38.\nCheck: 38 + 12 = 50.", "38"),
        (KITES, "50 - 12 = 38. That is what is left.", "38"),
        (KITES, "50 - 12 = 38 kites.\nThe shop sold 12.", "38"),
        (KITES, "1. Start with 50.\n2. Take 12, leaving 38.\n3. Done.", "38"),
        (KITES, "\\[\n50 - 12 = 38\n\\]\nSo **38** kites are left on day 2.", "38"),
        (KITES, "50 - 12 = <<50-12=38>>38 kites", "38"),
        (KITES, "So 38 are left, not 62.", "38"),
        (KITES, "It has thirty-eight left, as one can see.", "38"),
        (KITES, "If one shop sells 12, then 38 are left.", "38"),
        (KITES, "38", "38"),
        (BUSES, "They need 4 because 80 over 20 equals 4, for the 80 seats.", "4"),
        (KITES, "The shop had 50 kites and sold 12.", None),
        (KITES, "So we need to work out 50 - 12", None),
        (KITES, "50 - 12 = ", None),
        (KITES, "There are 38 or 39 left.", None),
        (KITES, "50 - 12 = 38, or so it seems. There is not enough information.", None),
        (KITES, "Then 50 - 10 = 40. Now, let's find what 2 more sales leave.", None),
        (KITES, "To find what is left, take 12 from 50 to get 38.", "38"),
        (KITES, "That is a hard one.", None),
        (BUSES, "70 / 20 = 3.5, so they need 4 buses for the 70 pupils.", "4"),
        (GAMES, "He got 4. However, 2 of the 4 were broken, so he ends with 2 good games.", "2"),
        (GAMES, "4 - 4 = 0. So he has no good games after 2 broke.", "0"),
        ("What does it cost?", "3 * 4 = 12. It costs $12, as everyone can't help noticing.", "12"),
        ("商店有50个风筝，卖了12个。还剩多少？", "50-12=38。卖了12个后还剩38个。", "38"),
    ],
)
def test_a_chain_with_no_marker_is_read_from_its_conclusion(question, text, expected):
    assert read(text, question) == expected


@given(st.integers(-(10**40), 10**40), st.integers(1, 10**6))
def test_fractions_are_exact_and_canonical_text_reads_as_itself(top, bottom):
    answer = read(f"The answer is {top}/{bottom}.")
    assert Fraction(answer) == Fraction(top, bottom)
    assert ("/" in answer) == bool(Fraction(top * 10**20, bottom).denominator > 1)
    assert not ("." in answer and answer.endswith("0"))
    assert read(f"#### {answer}") == answer


@given(st.integers(0, 10**15), st.sampled_from(["{:,}", "${:,}.00", "**{}**", r"\boxed{{{:,}}}"]))
def test_formatting_does_not_change_an_integer(value, style):
    assert read(f"The answer is {style.format(value)}.") == str(value)
