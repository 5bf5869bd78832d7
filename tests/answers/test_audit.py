import operator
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
    "2 hours * 60 minutes/hour = 130 minutes",
    "20% of 50 = 15",
    "1.5 + 1.2 = 2.8",
    "10 / 3 = 3.5",
    "48 * 21 ≈ 500",
    "2^3 = 6",
    "2(3 + 4) = 10",
    "A = (1 - 7 * -5) = (1 - 35) = -34",
    "In 3 days he eats 3 * 4 = 13 eggs.",
    "Janet sells 16 - 3 - 4 = 8 duck eggs a day.",
    "She has 13 - 5 = 10 (the rest were eaten).",
    "The difference is 13 - 5 = 10.",
    "6 times 7 = 48",
    "The $5 pens cost 5 * 4 = $25.",
    "3 + 4 = 8. The answer is 7.",
    "3 + 4 = 8. The answer is no.",
    "If each box holds 6, then 6 * 7 = 48.",
    "Wait, there are 7 rows. So 6 * 7 = 48. The answer is 48.",
    "6 * 7 = 48. That is the area. It is not a square.",
    "6 * 7 = 42 at first. Later 6 * 7 = 48.",
    "<think>6 * 7 = 42. Wait.</think>6 * 7 = 48",
    '{"reasoning": "So \\\\(6 \\\\times 7 = 48\\\\).", "answer": "48"}',
    "The base of the triangle is 6 * 7 = 48.",
    "A * B = 6 * 7 = 48",
    "3 × 6.022 × 10^23 = 2.81 × 10^24",
    "3 × 6.022e23 = 1.81e25",
    "2.400 Fotos / 8 = 400 Fotos",
    "12(1/4) = 13.25",
    "$5 * 3 = $150",
    "30 * 4 = 3 hours",
    "40 + 25 - 9 = 40 + 25 = 65 - 9 = 57",
    "4863 * 27 = 131201",
    "x &= 6 \\cdot 7 \\\\\n&= 48",
    "He has 5 - 8 = 3 socks.",
    "5 - 8 = -4 degrees",
    "8 + 8 = 1 apple",
    "8 + 8 = 15 gallons",
    "[7 + 2] / 3 = 4",
    "($200) + $500 = $800",
    "They wait for 15 + 20 = 45 minutes.",
    "In round two he scores 12 + 9 = 23 points.",
    "8 * 7 = 54. Make that 55.",
    "8 * 7 = 54. There are 56 seats.",
    "He has 8 * 7 = 54 pens. Then he has 56 + 1 = 57.",
    "8 * 7 = <<8*7=54>>54\n#### 56",
]
RIGHT = [
    "2+3=5*2=10",
    "4 + 4 = 2 * 8 = 16",
    "1/4 + 1/4 = 1/2 * 8 = 4",
    "0.1 + 0.2 = 0.3",
    "10 / 3 = 3.33",
    "2 / 3 = 0.66",
    "10 / 3 = 3.33 * 3 = 10",
    "0.1 * 7 = 0.7000000000000001",
    "0.33 * 300 = 100",
    "25 / 4 = 6",
    "25 / 4 = 7 buses",
    "25 ÷ 4 = 6 with a remainder of 1",
    "25 / 4 = 6 1/4",
    r"48 \times 21 \approx 1000",
    "20 / 50 = 40%",
    "20 / 50 * 100 = 40%",
    "20 / 50 * 100% = 40%",
    "20% of 50 = 10",
    "100% - 20% = 80%",
    "6 / 1/2 = 12",
    "1/2 / 1/4 = 2",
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
    "40 + 25 - 9 = 40 + 25 = 65 - 9 = 56",
    "1000 / 7 = 142 * 7 = 994",
    "2 + 3 = (5 + 3) × 2 = 16",
    "90 + 20/3 = 90 + 6.67 = 96.67",
    "(1.0042)^360 = 4.47",
    "1.41 - 1.4 = 0.014",
    "9.8 × 15 = 150",
    "96485 × 3 = 290,000",
    "3 × 6.022 x 10^23 = 1.81 x 10^24",
    "365 × 24 × 3600 = 3 × 10^7",
    "(6.626e-34)(3e8)/(500e-9) = 3.98e-19",
    "3 × 10^8 / 5 × 10^14 = 6 × 10^-7",
    "(10^200 + 12) - 10^200 = 12",
    "1/3 + 1/6 - 1/2 = 0/6",
    "8^{1/3} = 2",
    "10 + 20 / 2 = 15",
    "2.400 Fotos / 8 = 300 Fotos",
    "1.200 + 300 = 1.500",
    "1,250 × 4 = 5",
    "12(1/4) = 12.25",
    "2 and 1/2 + 1 = 3.5",
    "1/5 × 3/3 = 3/15 and 2/3 × 5/5 = 10/15",
    r"\frac{3}{4}\frac{1}{2} = \frac{3}{8}",
    "$1 - \n\\frac{1}{4} = 0.75$",
    "10 + 5 &= 1 + 2 + 3 \\\\\n&\\quad + 4 + 5",
    "<think>6 * 13 = 68</think>6 * 13 = 78",
    "(5,000) + 12,000 = 7,000",
    "$500 + ($200) = $300",
    "Total = 10 *\n30 + 40 = 340",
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
    "1 + 2 + 3... = 55",
    "2 / 3 = 0.666...",
    r"1 / 3 = 0.\overline{3}",
    "48 * 21 = about 900",
    "48 * 21 ≈ 900",
    "25 / 4 = 6 R 1",
    "3/4 = 18 students",
    "4pq + 1/5 = 9/5",
    "4 pq + 1/5 = 9/5",
    "20r₁ + 10r₂ = 40",
    "10-99 = 90 pages",
    "1 - 9 = 9",
    "2019-2023 = 4 years",
    "Ages 18\u201324 = 35%",
    "Days 1 + 2 = 15",
    "She works from 9 - 5 = 8 hours.",
    "[7/2] + [9/2] = 7",
    r"\left[\frac{100}{3}\right] + \left[\frac{100}{3^2}\right] + [100/27] + [100/81] = 48",
    "gcd 12 * 3 = 6",
    # A unit may have changed.
    "8 + 8 = 1 gallon",
    "16 + 16 = 2 pounds",
    "3 * 2 = 3 pairs",
    "1/3 + 1/3 = 2 thirds",
    "64 × 8 = 64 bytes",
    "746 * 2 = 2 hp",
    "300 - 2 = 25 Celsius",
    "50 + 10% = 55",
    "30 * 4 = 2 hours",
    "3 × 40 = 2 Stunden",
    "100 + 30 = 2.17 hours",
    "25 cents * 4 = $1",
    "2 hours * 3 = 360 minutes",
    "4 * 500,000 = 2 million",
    "5 * 3 = $15,000",
    "2.4 × 10^9 Hz = 2.4 GHz",
    "3 × 10^8 / 5 × 10^14 = 600 nm",
    "1 / 60 = 17 ms",
    "2 atm * 3 = 608 kPa",
    "6.626 × 10⁻³⁴ × 5 × 10¹⁴ = 2.07 eV",
    "3 cm x 50 mm / (50 mm - 3 cm) = 7.5 cm",
    # Words and numbers of other languages.
    "3 mal 4 + 2 = 14",
    "24 geteilt durch 8 + 1 = 4",
    "La mitad de 10 + 2 = 7",
    "10 + 4 = 2 fois 7",
    "24 : 8 + 1 = 4",
    "4 × 3000 = 12'000",
    "3 × 1.200,50 = 3.601,50",
    "30000 + 20000 = 5万元",
]
NOT_ASSERTED = [
    "<think>{}.</think>It is 78.",
    "{}.\n</think>It is 78.",
    "{}. There are six rows. Each is full. Wait, it is 78.",
    "{}. Hmm, that is off; it is 78.",
    "{}. That's off. It is 78.",
    "{}. Let me verify that. It is 78.",
    "{}. Sechs Reihen. Also 6 × 13 = 78.",
    "{}。所以有六行。等等，是78。",
    "{}. Make that 78. The answer is 78.",
    "{}, en fait 78.",
    "The student wrote {}. The right product is 78.",
    "{}. Scratch that.",
    "It gives {}, so this root is extraneous.",
    "~~{}~~ 78",
    "Is {}? It is 78.",
    "A common mistake is {}.",
    "Suppose that {}.",
    "If n = 0, then {}, so n is 1.",
    "It becomes {}, which is impossible.",
    "Then\n\\[\n{},\n\\]\nwhich cannot be.",
    "Then {}. So n is odd. This is a contradiction.",
    "{} (rounded)",
    "Work modulo 10. Then {}.",
    "In base 12, {}.",
    r"{} \pmod 5",
]
OTHER_ARITHMETIC = [
    "What is the remainder when 3^100 is divided by 7?",
    "Find the units digit of 3^100.",
    "What are the last two digits of 3^100?",
    r"Find the inverse of 3 in $\mathbb{Z}_7$.",
    "Multiply 3 by 4 in base seven.",
    "Multiply 3 by 4 over F_7.",
    "What is 3 * 4 in a counter that wraps around at 7?",
    "Compute $3_7 \\cdot 4_7$.",
    "Let a * b = 2b - a. What is 3 * 4?",
    "If 2 * 3 = 4 and 5 * 5 = 5, what is 3 * 4?",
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
    "detours": ("1/2*" * 120 + "1=" + "3=" * 120 + "1/2*" * 60 + "(1/2)^60\n") * 40,
    "units": ("1/2 cm*" * 70 + "1=" + "3/2*" * 120 + "7 km\n") * 100,
    "doubts": "2 + 2 = 5, not 4. So " * (MEGABYTE // 100),
    "blank sentences": "2 + 2 = 5?" + "\n " * (MEGABYTE // 2),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, False) for text in WRONG]
    + [(text, True) for text in RIGHT]
    + [(text, None) for text in UNCHECKED],
)
def test_verdict(text, expected):
    assert arithmetic_ok(text) is expected


@pytest.mark.parametrize("setting", NOT_ASSERTED)
def test_a_false_equation_is_no_fault_unless_the_reply_stands_by_it(setting):
    assert arithmetic_ok("6 * 13 = 68") is False
    assert arithmetic_ok(setting.format("6 * 13 = 68")) is None


@pytest.mark.parametrize("question", OTHER_ARITHMETIC)
def test_a_question_may_call_for_other_arithmetic(question):
    assert arithmetic_ok("3 * 4 = 5", "Bo has 3 bags of 4 hats. How many remain?") is False
    assert arithmetic_ok("3 * 4 = 5", question) is None


@pytest.mark.parametrize(
    "text",
    [
        "The count is 40 + 25 - 9 = 40 + 25 = 65 - 9 = 56.\nThe answer is 56.",
        "If n = 0 the equation becomes 2 + 3 = 4, which is impossible. So n is 1.",
        "Work modulo 7. Then 3^2 = 2 and 3^3 = 6.\nThe answer is 6.",
        "The cost is 90 + 20/3 = 90 + 6.67 = 96.67, and 500 - 70/1.06 = 500 - 66.04.",
        "<think>So 6 * 13 = 68. Hmm, that is off; it is 78.</think>\nSix rows of 13 make 78.",
    ],
)
def test_sound_chains_are_spared(text):
    assert arithmetic_ok(text) is not False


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
    if "÷" not in text and (value + error) % 100:  # whole hundreds may be rounded
        assert arithmetic_ok(f"So {text} = {value + error}.") is False


@given(st.floats(1, 9.99), st.floats(1, 9.99), st.integers(-30, 30), st.integers(2, 5))
def test_a_product_may_be_shown_to_fewer_digits_than_it_was_computed_with(a, b, power, digits):
    def shown(number):
        mantissa, exponent = f"{number:.{digits}e}".split("e")
        return f"{mantissa} × 10^{int(exponent)}"

    b *= 10.0**power
    assert arithmetic_ok(f"{shown(a)} × {shown(b)} = {shown(a * b)}") is True
    assert arithmetic_ok(f"{shown(a)} × {shown(b)} = {shown(a * b * 1.2)}") is False


PIECES = [*"0123456789+-*/^()=≈%$.,:x \n²٣½‾", " = ", "<<", ">>", " of ", " hours", r"\frac", " R "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=16).map("".join), min_size=20))
def test_never_raises(texts):
    assert {arithmetic_ok(text) for text in texts} <= {True, False, None}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_text_is_cheap(name):
    start = time.process_time()
    assert arithmetic_ok(HOSTILE[name]) is not False
    assert time.process_time() - start < 3
