import operator
import re

import pytest

from semicot_jax.data.generated import generate

APPLY = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@pytest.mark.parametrize("difficulty", range(1, 7))
def test_chains_use_the_storys_numbers_and_are_right(difficulty):
    questions = generate(200, difficulty, 0)
    assert len({question.text for question in questions}) == 200
    for question in questions:
        amount, *operands = map(int, re.findall(r"\d+", question.text))
        steps = re.findall(r"(\d+) (\S) (\d+) = (\d+)", question.chain)
        assert len(steps) == difficulty
        for (left, sign, right, result), operand in zip(steps, operands, strict=False):
            assert (int(left), int(right)) == (amount, operand)
            amount = APPLY[sign](amount, operand)
            assert amount == int(result) > 0
        assert question.answer == result


def test_seeded_and_extensible():
    assert generate(5, 2, 0) == generate(9, 2, 0)[:5] != generate(5, 2, 1)
