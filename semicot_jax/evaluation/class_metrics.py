"""Measures the gate for each class of a task that has classes."""

import collections
from collections.abc import Sequence
from typing import Any

from semicot_jax.answers import Task
from semicot_jax.consensus.decision import Decision
from semicot_jax.evaluation.collapse import find_collapse
from semicot_jax.evaluation.statistics import share, wilson
from semicot_jax.records import Question

_COUNTS = (
    *("labeled", "kept_chains", "kept_questions", "voted", "accepted"),
    *("precision_n", "right", "gold", "gold_accepted"),
)


class ClassMetrics:
    """Counts decisions by class, to compare them with the classes of the `labeled` questions.

    `is_gated` is False for decisions that accept every question, and so have no coverage.
    """

    def __init__(self, labeled: Sequence[Question], is_gated: bool = True) -> None:
        self._labeled, self._is_gated, self._questions = labeled, is_gated, 0
        self._classes: dict[str, None] = {}  # in the task's order
        self._counts = {name: collections.Counter[str]() for name in _COUNTS}
        # These tell whether the classes are the letters of options that differ by question.
        self._first_choices: tuple[str, ...] = ()
        self._has_own_choices = False
        self._class_lists = collections.Counter[tuple[str, ...]]()

    def add(self, decision: Decision) -> None:
        """Counts a decision, unless its task has open answers."""
        task, question, counts = decision.task, decision.question, self._counts
        if task.classes is None:
            return
        classes = tuple(task.classes(question))
        if classes not in self._class_lists:
            self._classes.update(dict.fromkeys(classes))
        self._class_lists[classes] += 1
        if not self._questions:
            self._first_choices = question.choices
            self._count_labeled(task)
        self._questions += 1
        self._has_own_choices |= question.choices != self._first_choices
        if (gold := task.read_gold(question)) is not None:
            counts["gold"][gold := self._class_of(gold, classes, task)] += 1
            counts["gold_accepted"][gold] += decision.accepted
        if decision.majority is None:
            return
        # Ties and early stops count too, or the rejected questions would be missing from coverage.
        counts["voted"][name := self._class_of(decision.majority, classes, task)] += self._is_gated
        if decision.accepted:
            counts["accepted"][name] += 1
            counts["kept_questions"][name] += bool(decision.kept)
            answers = (kept.question.answer for kept in decision.kept)
            counts["kept_chains"].update(self._class_of(a, classes, task) for a in answers if a)
            counts["precision_n"][name] += gold is not None
            counts["right"][name] += bool(decision.is_right(decision.majority))

    def result(self) -> dict[str, Any]:
        """Returns the entries that the classes add to `gate` in `results.json`."""
        if not self._classes:
            return {}
        totals = {name: counts.total() for name, counts in self._counts.items()}
        kept = {name: self._counts["kept_questions"][name] for name in self._classes}
        return {
            "classes": {
                "rows": [self._row(name, totals) for name in self._classes],
                "collapse": find_collapse(kept, self._references()),
            }
        }

    def _count_labeled(self, task: Task) -> None:
        assert task.classes
        for question in self._labeled:
            if (gold := task.read_gold(question)) is not None:
                self._counts["labeled"][self._class_of(gold, task.classes(question), task)] += 1

    def _class_of(self, answer: str, classes: Sequence[str], task: Task) -> str:
        """Returns the class that equals an answer. Without one, the answer becomes a class."""
        if answer not in self._classes:
            answer = next((name for name in classes if task.equivalent(name, answer)), answer)
            self._classes[answer] = None
        return answer

    def _references(self) -> dict[str, collections.Counter[str]]:
        """Returns each count of the classes that the kept questions should resemble."""
        found = {"labeled": self._counts["labeled"]}
        if 2 * self._counts["gold"].total() >= self._questions:
            found["gold"] = self._counts["gold"]
        if self._has_own_choices:
            even: dict[str, float] = collections.defaultdict(float)
            for classes, questions in self._class_lists.items():
                for name in classes:
                    even[name] += questions / len(classes)
            found["even"] = collections.Counter({name: round(n) for name, n in even.items()})
        return {name: counts for name, counts in found.items() if counts.total()}

    def _row(self, name: str, totals: dict[str, int]) -> dict[str, Any]:
        own = {count: self._counts[count][name] for count in _COUNTS}
        return {
            "class": name,
            **{count: own[count] for count in ("labeled", "kept_chains", "kept_questions")},
            "labeled_share": share(own["labeled"], totals["labeled"]),
            "kept_share": share(own["kept_chains"], totals["kept_chains"]),
            "kept_question_share": share(own["kept_questions"], totals["kept_questions"]),
            "accepted": own["accepted"],
            "vote_coverage": share(own["accepted"], own["voted"]),
            "vote_coverage_n": own["voted"],
            "precision": share(own["right"], own["precision_n"]),
            "precision_ci": wilson(own["right"], own["precision_n"]),
            "precision_n": own["precision_n"],
            "coverage": share(own["gold_accepted"], own["gold"]),
            "recall": share(own["right"], own["gold"]),
            "coverage_n": own["gold"],
        }
