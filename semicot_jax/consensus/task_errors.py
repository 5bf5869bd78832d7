"""Counts the chains on which a user's task raised an error, and reports them in one sentence."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from semicot_jax.answers.guard import Failure
from semicot_jax.errors import UserError
from semicot_jax.records import Question
from semicot_jax.runtime.omissions import left_out

_NEARLY_ALL = 0.9


@dataclasses.dataclass
class TaskErrors:
    """The errors on one set of chains, such as the pool's.

    Attributes:
        chains: The number of chains.
        failed: The number of those on which a function raised.
        answered: The number of the others that gave an answer.
        first: The first error, with its function and its question.
    """

    chains: int = 0
    failed: int = 0
    answered: int = 0
    first: str = ""

    def add(
        self, question: Question, answered: Sequence[bool], failures: Mapping[int, Failure]
    ) -> None:
        """Counts a question's chains, given whether each gave an answer, and their errors."""
        self.chains += len(answered)
        self.failed += len(failures)
        self.answered += sum(has for chain, has in enumerate(answered) if chain not in failures)
        if failures and not self.first:
            function, error = failures[min(failures)]
            origin = f" ({question.origin})" if question.origin else ""
            self.first = f"{function}, on question {question.id}{origin}: {error}"

    def metrics(self) -> dict[str, Any]:
        """Returns the entry `task_errors` of the gate's metrics, if there was an error."""
        return {"task_errors": {"chains": self.failed, "first": self.first}} if self.failed else {}

    def report(self, so_far: collections.Counter[str]) -> None:
        """Says what was left out, or raises a `UserError` if the task has hardly ever worked.

        A chain without an answer reaches few of the functions, so it shows nothing about them.
        `so_far` sums the run's sets of chains, so that one small or odd set does not end it.
        """
        so_far.update(failed=self.failed, answered=self.answered)
        count = f"{self.failed:,} of {self.chains:,} chains"
        is_broken = so_far["failed"] >= _NEARLY_ALL * so_far.total()
        if is_broken and self.failed > max(1, self.chains / 10):
            raise UserError(
                f"The task raised an error on {count}, and worked on {self.answered:,}. The first "
                f"was in {self.first}. Correct that function. For a chain without an answer, "
                "read_answer should return None."
            )
        if self.failed:
            left_out(
                f"The task raised an error on {count}, whose answers are left out. The first was "
                f"in {self.first}."
            )
