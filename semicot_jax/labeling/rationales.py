"""Turns labeled questions into worked examples. The teacher writes the chains that are missing."""

import collections
import dataclasses
import statistics
from collections.abc import Iterator, Sequence

from semicot_jax.answers import Task
from semicot_jax.answers.votes import read_vote
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling import hints
from semicot_jax.labeling.classes import ClassOf, class_finder, covering
from semicot_jax.labeling.holdout import first_examples, unreserved
from semicot_jax.labeling.written import Source, answer_alone, has_chain, source_of, written
from semicot_jax.records import Chain, Question
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workdir.pins import FEW_SHOT, Pins

_ATTEMPTS = 8  # not K, or another K would change the prompt and invalidate the cached chains
_AUDIT = "after_vote"  # not `gate.audit`, for the same reason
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
    class_of = _class_finder(teacher.settings, task, labeled)

    def examples() -> list[Question]:
        return [worked[question.id] for question in labeled if question.id in worked]

    # One question of each class that has no chain goes first, to be shown while the rest are done.
    openers = _openers(labeled, class_of, count) if class_of else {}
    others = [q for q in labeled if not q.chain and q.id not in openers]
    for bare in filter(None, [list(openers.values()), others]):
        known = examples()
        shown = covering(known, class_of, count, len(known)) if class_of else known[:count]
        # After bare answers alone, the teacher would write no reasoning either.
        writer = teacher.with_demonstrations(shown if any(map(has_chain, shown)) else ())
        worked |= {example.id: example for example in _write(writer, bare)}
    _report_sources(examples(), len(labeled))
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


def _write(writer: Generator, bare: Sequence[Question]) -> Iterator[Question]:
    """Yields a worked example of each question, or of those that the teacher solves unaided."""
    task, missed = writer.task, []
    rationalizes = writer.settings.demonstrations.rationalize
    for sampled in writer.generate("labeled", bare, num_chains=_ATTEMPTS):
        question = sampled.question
        right = _right_chains(sampled.chains, question, task, rationalizes)
        if (text := next(right, None)) is None:
            missed.append(question)
        else:
            yield written(question, text, Source.TEACHER)
    if missed and rationalizes:
        yield from _rationalize(writer, missed)


def _rationalize(writer: Generator, missed: Sequence[Question]) -> Iterator[Question]:
    """Yields each question with a chain that was written given its answer, or else the answer.

    The demonstrations get hints too, and so they show how to reason without mentioning one.
    """
    task = writer.task
    shown = [hints.hinted(example, task) for example in writer.demonstrations if has_chain(example)]
    asked = [hints.hinted(question, task).without_gold() for question in missed]
    replies = writer.with_demonstrations(shown).generate(
        "rationalized", asked, num_chains=_ATTEMPTS
    )
    for question, sampled in zip(missed, replies, strict=True):
        blind, gold = question.without_gold(), task.read_gold(question) or ""
        clean = [
            dataclasses.replace(chain, text=text)
            for chain in sampled.chains
            if (text := hints.without_hint(chain.text, blind))
        ]
        right = _right_chains(clean, question, task, True)
        if text := next((t for t in right if hints.argues_for(t, blind, gold, task)), None):
            yield written(question, text, Source.RATIONALIZED)
        else:
            yield answer_alone(question, task)


def _right_chains(
    chains: Sequence[Chain], question: Question, task: Task, strict: bool
) -> Iterator[str]:
    """Yields the chains that reach the gold answer, the likeliest first, as examples show them.

    Unless it is `strict`, it neither audits nor trims them, as stored workdirs expect.
    """
    blind, gold = question.without_gold(), task.read_gold(question) or ""

    def is_right(chain: Chain) -> bool:
        vote = read_vote(chain, blind, task, _AUDIT if strict else "off")
        return vote.sound is not False and task.is_right(vote.answer, gold)

    right = [chain for chain in chains if not chain.truncated and is_right(chain)]
    for chain in sorted(right, key=lambda chain: -statistics.fmean(chain.logprobs)):
        if not strict:
            yield task.end_with_answer(chain.text.partition(task.cue)[0].strip(), gold)
            continue
        asked = chain.text.rpartition(task.cue)[0] if chain.followed_up else ""
        body = task.own_part(asked or chain.text, blind).strip()
        # A chain that needed the cue may end with a statement that is not its final answer.
        endings = task.end_with_answer(body, gold), f"{body}\n{task.end_with_answer('', gold)}"
        if text := next((text for text in endings if is_right(Chain(text, "stop"))), None):
            yield text


def _report_sources(examples: Sequence[Question], total: int) -> None:
    counts = collections.Counter(map(source_of, examples))
    say(
        f"Chains of the {total} labeled questions: {counts[Source.USER]} their own, "
        f"{counts[Source.TEACHER]} by the teacher, {counts[Source.RATIONALIZED]} by the teacher "
        f"given the answer, and {counts[Source.ANSWER_ALONE]} the answer alone."
    )
    if alone := counts[Source.ANSWER_ALONE]:
        left_out(
            f"Reasoning is left out of {alone} of the {total} labeled questions, which are learned "
            "as their answer alone: the teacher wrote no usable chain, even given the answer."
        )
    if dropped := total - len(examples):
        left_out(
            f"No student learns {dropped} of the {total} labeled questions, since no chain of the "
            "teacher reaches their answer. Set demonstrations.rationalize=true in a new workdir."
        )


def _listed(classes: set[str]) -> str:
    more = len(classes) - _MOST_NAMED
    return ", ".join(sorted(classes)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
