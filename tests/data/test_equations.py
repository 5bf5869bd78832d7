import pytest

from semicot_jax.answers import arithmetic_ok
from semicot_jax.data.benchmarks import read_benchmark
from semicot_jax.data.equations import chain_from_equation


@pytest.mark.parametrize(
    ("equation", "answer", "chain"),
    [
        ("X=((30.0+40.0)-35.0)", "35.0", "First, 30 + 40 = 70. Then, 70 - 35 = 35."),
        ("( 0.9 - 0.7 )", "0.2", "We compute 0.9 - 0.7 = 0.2."),
        ("80-x=27", "53", "We compute 80 - 27 = 53."),
        ("12=3*x", "4", "We compute 12 / 3 = 4."),
        ("(x + 4) * 2.0 = 30", "11", "First, 30 / 2 = 15. Then, 15 - 4 = 11."),
        ("x=2+2", "5", None),
        ("x=1/3", "0.3333333333333333", None),
        ("x+x=4", "2", None),
        ("x=1/0", "1", None),
        ("x=9**9**9**9", "1", None),
        ("x=print(1)", "1", None),
    ],
)
def test_steps_or_nothing(equation, answer, chain):
    assert chain_from_equation(equation, answer) == chain


@pytest.mark.parametrize("name", ["multiarith", "svamp", "addsub", "singleeq"])
def test_most_published_equations_give_a_sound_chain(shared, name):
    questions, _ = read_benchmark(name, str(shared / "data/benchmarks" / name))
    chains = [question.chain for question in questions if question.chain]
    assert len(chains) > 0.85 * len(questions)
    assert all(map(arithmetic_ok, chains))
