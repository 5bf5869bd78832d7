"""Stops a run whose chains mostly give answers of another type than `data.answer_type`."""

import collections
from collections.abc import Iterable, Iterator

from semicot_jax.consensus.decision import Decision
from semicot_jax.errors import UserError

_LOOKS = {
    "number": "a number",
    "choice": "the letter of an option",
    "yes_no": "yes or no",
    "math": "a formula",
    "text": "words",
    "date": "a date",
}


def checking_answer_type(decisions: Iterable[Decision]) -> Iterator[Decision]:
    """Yields the decisions, and then raises a `UserError` if most answers had another type.

    A few such answers among chains that mostly have none, because they were cut off, do not count.
    """
    others: collections.Counter[str] = collections.Counter()
    first: dict[str, Decision] = {}
    chains = votes = 0
    for decision in decisions:
        chains += len(decision.answers)
        votes += len(decision.answers) - decision.answers.count(None) + len(decision.vetoes)
        for kind in decision.other_types:
            others[kind] += 1
            first.setdefault(kind, decision)
        yield decision
    if others.total() > max(votes, chains / 4):
        ((kind, _),) = others.most_common(1)
        also = ", or label if they name one of a fixed set of classes" * (kind == "text")
        raise UserError(
            f"{first[kind].question.origin}: a chain answers with {_LOOKS.get(kind, kind)}, but "
            f"data.answer_type is {first[kind].task.name}. Of {chains:,} chains, "
            f"{others.total():,} give an answer of another type. Add "
            f"--config.data.answer_type={kind}{also}."
        )
