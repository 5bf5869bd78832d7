"""Turns labeled questions into worked examples. The teacher writes the chains that are missing."""

import dataclasses
import statistics
from collections.abc import Sequence

from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.holdout import first_examples
from semicot_jax.records import Question
from semicot_jax.runtime.progress import say
from semicot_jax.workdir.pins import FEW_SHOT, Pins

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
                example = dataclasses.replace(question, chain=best.text.partition(task.cue)[0])
                worked[question.id] = task.with_answer_line(example)
        say(
            f"{len(bare)} labeled questions have no chain. The teacher wrote one that reaches the "
            f"label for {sum(question.id in worked for question in bare)}; any others are left out."
        )
    return [worked[question.id] for question in labeled if question.id in worked]


def labeled_demonstrations(
    teacher: Generator, labeled: Sequence[Question], examples: Sequence[Question], pins: Pins
) -> Sequence[Question]:
    """Returns the first worked examples, or those that an earlier release prompted with here.

    Args:
        teacher: The teacher.
        labeled: The labeled questions.
        examples: What `worked_examples` made of them.
        pins: The run's pins.
    """
    shown = first_examples(examples, labeled, teacher.settings.demonstrations.num_labeled)
    earlier = pins.earlier(FEW_SHOT)
    if earlier is None or earlier == as_pairs(shown):
        pins.pin(FEW_SHOT, as_pairs(shown))
        return shown
    say(
        "The teacher's prompt keeps the labeled examples that an earlier release chose, since the "
        "stored chains were sampled with them. A new workdir would show others."
    )
    by_id = {str(question.id): question for question in labeled}
    return [dataclasses.replace(by_id[name], chain=chain) for name, chain in earlier]


def as_pairs(examples: Sequence[Question]) -> list[list[str | None]]:
    """Returns each labeled example's id and chain, as they are pinned."""
    return [[str(example.id), example.chain] for example in examples]
