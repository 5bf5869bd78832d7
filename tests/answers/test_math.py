import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from semicot_jax.answers import TASKS, read_answer
from semicot_jax.answers.formulas import shapes, symbolic
from semicot_jax.records import Chain, Question

MATH = TASKS["math"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\boxed{\dfrac{\sqrt{3}}{2}}", r"\frac{\sqrt{3}}{2}"),
        (r"\boxed{\frac{2}{4}}", "0.5"),
        (r"\boxed{\left( 1, 2 \right]}", "(1, 2]"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed{2\pi r}", r"2\pi r"),
        (r"\boxed{5!}", "5!"),
        (r"\boxed{5k}", "5k"),
        (r"\boxed{even}", "even"),
        (r"\boxed{10 \text{ cm}}", "10"),
        (r"The roots are $\boxed{2}$ and $\boxed{3}$.", "2, 3"),
        ("The answer is $x^2 + 1$, for all $x$.", "x^2+1"),
        ("The answer is x^2 + 1.", "x^2+1"),
        ("The answer is $2$ or $3$.", "2, 3"),
        ("The answer is 12 apples.", "12"),
        ("The answer is 2x + 1 apples.", "2x+1"),
        ("The answer is:\n\\[\n3\\sqrt{2}\n\\]", r"3\sqrt{2}"),
        (r"So the area is $A = 9\pi$.", r"9\pi"),
        ("So we get\n\\[\ny = 3\\sqrt{2}\n\\]", r"3\sqrt{2}"),
        ("We must study $x^3$.", None),
        ("The answer is hard to find.", None),
        (r"\boxed{\frac{1}{2}", None),
        ("The answer is 3 + 2*sqrt(2).", r"3+2*\sqrt{2}"),
        ("Answer: The area is 9π square units.", r"9\pi"),
        ("Answer: $36$ has $9$ divisors.", "9"),
        ("The answer is that no real $x$ works.", None),
        ("Answer: The value of $x$ is $5$ when $y = 2$.", "5"),
        ("So we get \\( x = 4 + \\frac{1", None),
    ],
)
def test_reading(text, expected):
    assert read_answer(Chain(text), Question(0, "Study $x^3$."), "math") == expected


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (r"\frac{\sqrt{2}}{2}", r"\frac{1}{\sqrt{2}}", True),
        ("(x+1)^2", "x^2+2x+1", True),
        ("2^{10}", "1024", True),
        ("5!", "120", True),
        (r"\binom{5}{2}", "10", True),
        (r"90^\circ", "90", True),
        (r"10\text{cm}", "10", True),
        ("x=3", "3", True),
        ("2, 3", "3, 2", True),
        (r"e^{i\pi}", r"e^{\pi i}", True),
        ("(1, 2)", "(2, 1)", False),
        ("x+1", "x+2", False),
        (r"x\le3", r"(-\infty, 3]", True),
        ("x<3", r"(-\infty, 3]", False),
        (r"x<1, x>2", r"x>2, x<1", True),
        ("x=1", "y=1", False),
        (r"\sqrt[3]{-8}", "-2", True),
        ("y=2x", "2x-y=0", True),
        (r"1\pm\sqrt{5}", r"1-\sqrt{5}, 1+\sqrt{5}", True),
        (r"\sqrt{x^2}", "x", False),
        ("2^{100}", "2^{100}+1", False),
        ("40_9", "40_8", False),
        (r"\text{Evelyn}", "evelyn", True),
        ("0.0000001", "0.0000002", False),
        ("100000000000000000001", "100000000000000000000", False),
    ],
)
def test_equivalence_in_either_order(a, b, expected):
    assert MATH.equivalent(a, b) is MATH.equivalent(b, a) is expected


FORMULAS = [
    *(r"\frac{\sqrt{2}}{2}", r"\frac{1}{\sqrt2}", r"\sin(\frac{\pi}{4})", r"-\sqrt[3]{8}", "-2"),
    *("-2^2", "(-2)^2", "x/2", r"\frac{x}{2}", "(x+1)(x-1)", "x^2-1", "6+9i", "3(2+3i)"),
    *(r"\frac34", "0.75", "(1, 2)", "[1, 2]", r"(\frac{2}{2}, 2)", "x=-2", r"\{3, 2\}", "2, 3"),
    *(r"\begin{pmatrix}1/2\\2\end{pmatrix}", r"\begin{pmatrix}0.5\\2\end{pmatrix}"),
    *(r"(0, 1)\cup(2, \infty)", r"(2, \infty)\cup(0, 1)"),
]


def test_numeric_comparison_agrees_with_math_verify():
    verdicts = {pair: shapes.equal(*pair) for pair in itertools.combinations(FORMULAS, 2)}
    assert None not in verdicts.values()
    # Unequal pairs cost math-verify the most, so it checks only those that are neighbors.
    checked = {pair for pair in verdicts if verdicts[pair]} | {*itertools.pairwise(FORMULAS)}
    for a, b in sorted(checked):
        assert verdicts[a, b] is (symbolic.equivalent(a, b) or symbolic.equivalent(b, a)), (a, b)


def test_equivalent_expressions_cluster_and_score():
    assert MATH.cluster([r"2\sqrt{2}", "3", None, r"\sqrt{8}"]) == [0, 1, -1, 0]
    assert MATH.is_right(r"\sqrt{8}", r"2\sqrt{2}")


def test_comparing_works_off_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(MATH.equivalent, r"\lfloor 3.5\rfloor", "3").result()


@pytest.mark.parametrize(
    "hostile",
    [
        "9^9^9^9",
        "9^{9^{9}}",
        "9**9**9",
        "((9^{99})^{99})^{99}",
        "2^{999999999}",
        r"2^{\frac{1}{0.00000000001}}",
        r"2^\frac{99999999999}{1}",
        "1e999999999",
        "99999999!",
        "(9!)!",
        "9!^{9!}",
        r"\binom{99999999}{4999999}",
        r"\sum_{n=1}^{99}n",
        "(" * 40 + "1" + ")" * 40,
        "x+" * 400 + "1",
        "__import__('math')",
    ],
)
def test_costly_text_never_reaches_sympy(hostile, monkeypatch):
    for function in ("math_verify.parse", "math_verify.verify"):
        monkeypatch.setattr(function, lambda *_, **__: pytest.fail("handed to math-verify"))
    assert MATH.cluster([hostile, "x", hostile]) == [0, 1, 0]


def test_importing_and_reading_load_neither_sympy_nor_jax():
    program = (
        "import sys; from semicot_jax import answers, records\n"
        "answers.read_answer(records.Chain('Answer: $x$'), records.Question(0, ''), 'math')\n"
        "assert not {'sympy', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
