"""Worked examples: labeled questions with a chain."""

import dataclasses
import re
import statistics
from collections.abc import Sequence

from semicot_jax import answers
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Question
from semicot_jax.runtime.progress import say
from semicot_jax.workflows.steps.drawing import Reasoner

_ENDS_WITH_ANSWER = re.compile(r"answer is[^\n]{1,200}\Z", re.IGNORECASE)
_ATTEMPTS = 8  # not K, or another K would change the prompt and void the stored chains
_ANSWER_FORMS = {"choice": "({})", "math": "\\boxed{{{}}}"}


def worked_examples(teacher: Reasoner, labeled: Sequence[Question]) -> list[Question]:
    """The labeled questions with chains. Where one has none, the teacher writes it.

    Of the teacher's chains that reach the label, the likeliest is taken.
    """
    kind = teacher.settings.data.answer_type
    worked = {q.id: with_answer_line(q, kind) for q in labeled if q.chain}
    bare = [question for question in labeled if not question.chain]
    if bare:
        shown = list(worked.values())[: teacher.settings.demonstrations.num_labeled]
        for sampled in teacher.shown(shown).draw("labeled", bare, chains=_ATTEMPTS):
            question, gold = sampled.question, answers.read_gold(sampled.question, kind) or ""
            right = [
                chain
                for chain in sampled.chains
                if not chain.truncated
                and answers.matches_gold(answers.read_answer(chain, question, kind), gold, kind)
            ]
            if right:
                best = max(right, key=lambda chain: statistics.fmean(chain.logprobs))
                text = best.text.partition(answers.FOLLOW_UP)[0]
                worked[question.id] = with_answer_line(
                    dataclasses.replace(question, chain=text), kind
                )
        say(
            f"{len(bare)} labeled questions have no chain. The teacher wrote one that reaches the "
            f"label for {sum(question.id in worked for question in bare)}; any others are left out."
        )
    return [worked[question.id] for question in labeled if question.id in worked]


def checked(example: Question) -> Question:
    if not (example.chain and example.answer):
        raise UserError(f"{example.origin}: a worked example needs a chain and an answer.")
    return example


def with_answer_line(example: Question, kind: AnswerType) -> Question:
    """Ends the chain as the model should end its own."""
    chain = (example.chain or "").strip()
    if not _ENDS_WITH_ANSWER.search(chain):
        answer = _ANSWER_FORMS.get(kind, "{}").format(answers.read_gold(example, kind))
        chain += f"\nThe answer is {answer}."
    return dataclasses.replace(example, chain=chain.lstrip())
