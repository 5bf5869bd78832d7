"""What the model reads: a question after its demonstrations, as chat turns or as plain text."""

import dataclasses
import re
import string
from collections.abc import Sequence

from semicot_jax.records import Prompt, Question

_CHAT_INSTRUCTION = '\nThink step by step, and end with "The answer is" and your answer.'
_PLAIN_INSTRUCTION = " Let's think step by step."
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def question_text(question: Question) -> str:
    """The question with its lettered choices."""
    lettered = zip(string.ascii_uppercase, question.choices, strict=False)
    return "\n".join([question.text, *(f"({letter}) {choice}" for letter, choice in lettered)])


def prompt(
    question: Question, demonstrations: Sequence[Question] = (), *, chat: bool, instruct: bool
) -> Prompt:
    """`instruct` asks for reasoning in words, for a model that has seen no example of it."""
    if chat:
        turns = [turn for shown in demonstrations for turn in messages(shown)]
        content = question_text(question) + _CHAT_INSTRUCTION * instruct
        return [*turns, {"role": "user", "content": content}]
    examples = "".join(
        f"Q: {question_text(shown)}\nA: {shown.chain}\n\n" for shown in demonstrations
    )
    return f"{examples}Q: {question_text(question)}\nA:" + _PLAIN_INSTRUCTION * instruct


def messages(example: Question) -> list[dict[str, str]]:
    return [
        {"role": "user", "content": question_text(example)},
        {"role": "assistant", "content": example.chain or ""},
    ]


def planned(question: Question) -> Question:
    """Plan-and-Solve (Wang et al. 2023)."""
    plan = "First understand the problem and make a plan. Then carry out the plan."
    return _extended(question, plan)


def read_twice(question: Question) -> Question:
    """Re-reading (Xu et al. 2024)."""
    return _extended(question, f"Read the question again: {question_text(question)}")


def contrasted(example: Question) -> Question:
    """Contrastive CoT (Chia et al. 2023): beside the right chain, one whose numbers have moved."""
    chain = example.chain or ""
    numbers = list(dict.fromkeys(_NUMBER.findall(chain)))
    moved = dict(zip(numbers, numbers[1:] + numbers[:1], strict=True))
    wrong = _NUMBER.sub(lambda number: moved[number[0]], chain)
    if wrong == chain:
        wrong = " ".join(reversed(chain.split()))
    return _extended(example, f"Wrong reasoning, to avoid: {wrong}")


def rethought(question: Question, attempt: str) -> Question:
    """ST-CoT (Wu et al. 2025)."""
    again = "Do not repeat it. Think the question through again, from another angle."
    return _extended(question, f"An earlier attempt: {attempt.strip()}\n{again}")


def answer_only(question: Question) -> Question:
    return _extended(question, "Give only the answer.")


def _extended(question: Question, line: str) -> Question:
    return dataclasses.replace(question, text=f"{question_text(question)}\n{line}", choices=())


def completion(chain: str, *, chat: bool) -> str:
    """A chain as it follows its prompt."""
    return chain if chat else f" {chain}"


def new_question_marks(*, chat: bool) -> tuple[str, ...]:
    # A chat model ends its own turn, and may restate the question under "Question:" within it.
    return ("\nQ:",) if chat else ("\nQ:", "\nQuestion:")
