"""Tests how demonstrations and a question are laid out in a prompt."""

from semicot_jax.answers import prompts
from semicot_jax.records import Question

EXAMPLE = Question(0, "1 + 1?", answer="2", chain="The answer is 2.")
QUESTION = Question(1, "Which?", ("red", "blue"))


def test_a_plain_prompt_lists_the_demonstrations_and_then_the_question():
    assert prompts.prompt(QUESTION, [EXAMPLE], chat=False, instruct=False) == (
        "Q: 1 + 1?\nA: The answer is 2.\n\nQ: Which?\n(A) red\n(B) blue\nA:"
    )


def test_a_chat_prompt_gives_each_demonstration_two_turns():
    assert prompts.prompt(QUESTION, [EXAMPLE], chat=True, instruct=False) == [
        {"role": "user", "content": "1 + 1?"},
        {"role": "assistant", "content": "The answer is 2."},
        {"role": "user", "content": "Which?\n(A) red\n(B) blue"},
    ]
