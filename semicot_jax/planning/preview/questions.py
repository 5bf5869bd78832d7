"""What becomes of a job's questions: their splits, and how their gold answers are read."""

import collections
from collections.abc import Sequence
from typing import Any

from semicot_jax.answers import Task
from semicot_jax.consensus.calibration import for_task, uncertified
from semicot_jax.consensus.certificate import fewest_accepted
from semicot_jax.planning.preview.lengths import evenly
from semicot_jax.planning.preview.rehearsal import is_unwritten
from semicot_jax.planning.preview.work import Job
from semicot_jax.records import Chain, Question

_SPLITS = ("labeled", "validation", "unlabeled", "test")
_MOST_READ = 10_000  # of each split
_MOST_LISTED = 8


def splits(job: Job) -> dict[str, Any]:
    """Returns the splits' sizes, the uses of labeled questions, and whether they can certify."""
    opening, held_out = job.opening, job.held_out
    found = opening.data.splits
    return {
        "sizes": {name: len(getattr(found, name)) for name in _SPLITS},
        "without_chain": sum(not q.chain for q in found.labeled) if opening.examples else 0,
        "demonstrations": len(opening.teacher.demonstrations),
        "unwritten": sum(map(is_unwritten, opening.teacher.demonstrations)),
        "calibration": len(held_out.calibration),
        "later_calibration": sum(map(len, held_out.later_calibration)),
        "strategy_validation": len(held_out.validation),
        "checkpoint_validation": len(found.validation) if job.methods else 0,
        **_certificate(job),
    }


def _certificate(job: Job) -> dict[str, Any]:
    settings, count = job.settings, len(job.held_out.calibration)
    gate = for_task(settings.gate, job.opening.teacher.task)
    is_imported = bool(job.opening.data.imported)
    if not job.opening.has_pool:
        no_pool = "There is no pool, so this is a preview of workflow=evaluate."
        return {"can_certify": False, "certificate": no_pool}
    if job.opening.data.selected:
        return {"can_certify": False, "certificate": "The chains of data.chains are already gated."}
    if settings.sampling.greedy and not is_imported:
        refused = uncertified(gate, "sampling is greedy, so each question has only one vote.")
    elif not (gate.target and count):
        has_cause = job.opening.data.calibration_chains or not is_imported
        refused = uncertified(gate, job.held_out.shortage) if has_cause else uncertified(gate)
    else:
        needed = fewest_accepted(gate.target)
        outlook = (
            f"A threshold can be certified for {100 * gate.target:g}% precision if it accepts at "
            f"least {needed} of the {count:,} calibration questions, all of them rightly. Each "
            "wrong answer takes more."
        )
        if count >= needed:
            return {"can_certify": True, "certificate": outlook}
        refused = uncertified(gate, f"it takes {needed} calibration questions, not {count}.")
    return {"can_certify": False, "certificate": refused.metrics["calibration"]["reason"]}


def gold_answers(job: Job) -> dict[str, Any]:
    """Returns how the gold answers were read, their classes, and chains that contradict them."""
    task, found = job.opening.teacher.task, job.opening.data.splits
    samples = {name: evenly(getattr(found, name), _MOST_READ) for name in _SPLITS}
    read = {
        name: [(q, gold) for q in questions if (gold := task.read_gold(q)) is not None]
        for name, questions in samples.items()
    }
    forms: dict[tuple[str, str], list[Question]] = collections.defaultdict(list)
    for question, gold in (pair for pairs in read.values() for pair in pairs):
        forms[question.answer or "", gold].append(question)
    listed = sorted(forms, key=lambda form: (form[0] == form[1], -len(forms[form])))
    wrong = _contradictions(task, read["labeled"])
    return {
        "answer_type": task.name,
        "read": {name: len(pairs) for name, pairs in read.items()},
        "is_sample": any(len(samples[name]) < len(getattr(found, name)) for name in _SPLITS),
        "changed": sum(len(each) for (written, gold), each in forms.items() if written != gold),
        "distinct": len(forms),
        "forms": [
            {"written": form[0], "read": form[1], "count": len(forms[form])}
            for form in listed[:_MOST_LISTED]
        ],
        "classes": _classes(job, read) if task.classes else {},
        "contradicted": len(wrong),
        "contradictions": wrong[:_MOST_LISTED],
    }


def _classes(job: Job, read: dict[str, list[tuple[Question, str]]]) -> dict[str, dict[str, int]]:
    """Returns each class's count in each split that has gold answers, and in the demonstrations."""
    task, shown = job.opening.teacher.task, job.opening.teacher.demonstrations
    counts = {name: collections.Counter(gold for _, gold in read[name]) for name in read}
    counts["demonstrations"] = collections.Counter(str(task.read_gold(each)) for each in shown)
    assert task.classes
    found = job.opening.data.splits
    possible = task.classes((found.unlabeled or found.test)[0])
    names = dict.fromkeys([*possible, *(gold for each in counts.values() for gold in each)])
    return {gold: {name: each[gold] for name, each in counts.items() if each} for gold in names}


def _contradictions(task: Task, labeled: Sequence[tuple[Question, str]]) -> list[dict[str, str]]:
    """Returns the labeled questions whose own chains end in another answer than the gold one."""
    stated = ((q, gold, task.read_answer(Chain(q.chain), q)) for q, gold in labeled if q.chain)
    return [
        {"question": question.origin or f"question {question.id}", "chain": answer, "gold": gold}
        for question, gold, answer in stated
        if answer is not None and not task.is_right(answer, gold)
    ]
