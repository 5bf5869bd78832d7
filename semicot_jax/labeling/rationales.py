"""Turns labeled questions into worked examples. The teacher writes the chains that are missing."""

import collections
import dataclasses
from collections.abc import Sequence

from semicot_jax.answers import Task
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.classes import ClassOf, class_finder, covering
from semicot_jax.labeling.holdout import first_examples, unreserved
from semicot_jax.labeling.writer import Writer
from semicot_jax.labeling.written import Source, answer_alone, has_chain, source_of, written
from semicot_jax.records import Question
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workdir.pins import FEW_SHOT, Pins

_MOST_NAMED = 10  # classes in a message


def worked_examples(teacher: Generator, labeled: Sequence[Question]) -> list[Question]:
    """Returns the labeled questions with chains that end in their answer.

    A question without a chain gets the teacher's likeliest chain that reaches its gold answer.
    Failing that, it gets one that the teacher writes given the answer, or else its answer alone.
    Without `demonstrations.rationalize`, it is left out instead.
    """
    task, count = teacher.task, teacher.settings.demonstrations.num_labeled
    worked = {q.id: task.with_answer_line(q) for q in labeled if q.chain}
    if len(worked) == len(labeled):
        return list(worked.values())
    class_of, writer = _class_finder(teacher.settings, task, labeled), Writer(teacher)

    def examples() -> list[Question]:
        return [worked[question.id] for question in labeled if question.id in worked]

    # One question of each class that has no chain goes first, to be shown while the rest are done.
    openers = _openers(labeled, class_of, count) if class_of else {}
    others = [q for q in labeled if not q.chain and q.id not in openers]
    for bare in filter(None, [list(openers.values()), others]):
        known = examples()
        shown = covering(known, class_of, count, len(known)) if class_of else known[:count]
        # After bare answers alone, the teacher would write no reasoning either.
        shown = shown if any(map(has_chain, shown)) else []
        worked |= {example.id: example for example in writer.write(bare, shown)}
    _report_sources(examples(), len(labeled), writer.cut)
    if writer.failures:
        left_out(
            f"Left out {len(writer.failures)} of the teacher's chains for labeled questions, on "
            f"which your task raised an error. The first was in {writer.failures[0]}"
        )
    return examples()


def labeled_demonstrations(
    teacher: Generator, labeled: Sequence[Question], examples: Sequence[Question], pins: Pins
) -> Sequence[Question]:
    """Returns the prompt's worked examples, or those that an earlier release prompted with here.

    Args:
        teacher: The teacher.
        labeled: The labeled questions.
        examples: What `worked_examples` made of them.
        pins: The run's pins.
    """
    shown = to_show(teacher.settings, teacher.task, labeled, examples)
    earlier = pins.earlier(FEW_SHOT)
    if earlier is None or earlier == as_pairs(shown):
        pins.pin(FEW_SHOT, as_pairs(shown))
    else:
        say(
            "The teacher's prompt keeps the labeled examples that an earlier release chose, since "
            "the stored chains were sampled with them. A new workdir would show others."
        )
        by_id = {str(question.id): question for question in labeled}
        shown = [
            written(by_id[name], chain, Source.ANSWER_ALONE)
            if is_alone
            else dataclasses.replace(by_id[name], chain=chain)
            for name, chain, *is_alone in earlier
        ]
    report_unshown_classes(teacher.settings, teacher.task, labeled, shown)
    return shown


def to_show(
    settings: Settings, task: Task, labeled: Sequence[Question], examples: Sequence[Question]
) -> Sequence[Question]:
    """Returns the demonstrations among the worked `examples` of the `labeled` questions.

    An answer alone is shown only for a class that has no chain to show.
    """
    count = settings.demonstrations.num_labeled
    if not (class_of := _class_finder(settings, task, labeled)):
        return first_examples([*filter(has_chain, examples)], labeled, count)
    worked = {example.id: example for example in examples}
    every = [worked.get(question.id) or answer_alone(question, task) for question in labeled]
    return covering(every, class_of, count, unreserved(len(labeled), count))


def report_unshown_classes(
    settings: Settings, task: Task, labeled: Sequence[Question], shown: Sequence[Question]
) -> None:
    """Says which classes a prompt with demonstrations has no example of, and why."""
    if not (shown and task.classes and (class_of := _class_finder(settings, task, labeled))):
        return
    known = set(map(class_of, labeled))
    if unshown := known - set(map(class_of, shown)):
        left_out(
            f"The prompt shows no example of {_listed(unshown)}: demonstrations.num_labeled is "
            f"{settings.demonstrations.num_labeled}. Raise it to {len(known)} to show every class."
        )
    every = labeled[0].choices if task.name == "choice" else task.classes(labeled[0])
    if unlabeled := set(every) - known:
        left_out(
            f"The prompt shows no example of {_listed(unlabeled)}: no labeled question has such an "
            "answer."
        )


def as_pairs(examples: Sequence[Question]) -> list[list[str | None]]:
    """Returns each labeled example's id and chain, and a mark if that is its answer alone."""
    return [[str(e.id), e.chain, *([] if has_chain(e) else ["answer alone"])] for e in examples]


def _class_finder(settings: Settings, task: Task, labeled: Sequence[Question]) -> ClassOf | None:
    covers = settings.demonstrations.cover_classes
    return class_finder(task, labeled, task.read_gold) if covers else None


def _openers(
    labeled: Sequence[Question], class_of: ClassOf, count: int
) -> dict[str | int, Question]:
    """Returns, by id, the first question of each class that has no chain, while there is room."""
    met, openers = {class_of(question) for question in labeled if question.chain}, {}
    for question in labeled:
        if len(met) < count and class_of(question) not in met:
            met.add(class_of(question))
            openers[question.id] = question
    return openers


def _report_sources(examples: Sequence[Question], total: int, cut: int) -> None:
    counts = collections.Counter(map(source_of, examples))
    say(
        f"Chains of the {total} labeled questions: {counts[Source.USER]} their own, "
        f"{counts[Source.TEACHER]} by the teacher, {counts[Source.RATIONALIZED]} by the teacher "
        f"given the answer, and {counts[Source.ANSWER_ALONE]} the answer alone."
    )
    if alone := counts[Source.ANSWER_ALONE]:
        remedy = f" For {cut} of them most chains were cut off, so raise sampling.max_new_tokens."
        left_out(
            f"Reasoning is left out of {alone} of the {total} labeled questions, which are learned "
            "as their answer alone: the teacher wrote no usable chain, even given the answer."
            f"{remedy if cut else ''}"
        )
    if dropped := total - len(examples):
        left_out(
            f"No student learns {dropped} of the {total} labeled questions, since no chain of the "
            "teacher reaches their answer. Set demonstrations.rationalize=true in a new workdir."
        )


def _listed(classes: set[str]) -> str:
    more = len(classes) - _MOST_NAMED
    return ", ".join(sorted(classes)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
