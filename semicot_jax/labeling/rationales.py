"""Turns labeled questions into worked examples. The teacher writes the chains that are missing."""

import dataclasses
import statistics
from collections.abc import Sequence

from semicot_jax.answers import FOLLOW_UP
from semicot_jax.generation.generator import Generator
from semicot_jax.records import Question
from semicot_jax.runtime.progress import say

_ATTEMPTS = 8  # not K, or another K would change the prompt and invalidate the cached chains


def worked_examples(teacher: Generator, labeled: Sequence[Question]) -> list[Question]:
    """Returns the labeled questions with chains that end in their answer.

    A question without a chain gets the teacher's likeliest chain that reaches its gold answer, or
    is left out if none does.
    """
    task = teacher.task
    worked = {q.id: task.with_answer_line(q) for q in labeled if q.chain}
    if bare := [question for question in labeled if not question.chain]:
        shown = list(worked.values())[: teacher.settings.demonstrations.num_labeled]
        writer = teacher.with_demonstrations(shown)
        for sampled in writer.generate("labeled", bare, num_chains=_ATTEMPTS):
            question, gold = sampled.question, task.read_gold(sampled.question) or ""
            right = [
                chain
                for chain in sampled.chains
                if not chain.truncated and task.is_right(task.read_answer(chain, question), gold)
            ]
            if right:
                best = max(right, key=lambda chain: statistics.fmean(chain.logprobs))
                example = dataclasses.replace(question, chain=best.text.partition(FOLLOW_UP)[0])
                worked[question.id] = task.with_answer_line(example)
        say(
            f"{len(bare)} labeled questions have no chain. The teacher wrote one that reaches the "
            f"label for {sum(question.id in worked for question in bare)}; any others are left out."
        )
    return [worked[question.id] for question in labeled if question.id in worked]
