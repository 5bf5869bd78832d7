"""Reads the chains that a gate has kept: a run's `selected.jsonl`, perhaps edited or converted."""

import dataclasses
import itertools
import math
import os
import re
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from semicot_jax.data.formats.columns import as_text, fold, lookup, missing, resolve
from semicot_jax.data.formats.files import Row
from semicot_jax.data.formats.joining import file_of
from semicot_jax.data.formats.provider_outputs import has_sampled_chains
from semicot_jax.data.formats.questions import to_question
from semicot_jax.data.formats.replies import content_text
from semicot_jax.errors import UserError
from semicot_jax.records import Question

_OWN_NAMES = resolve({})  # `data.columns` describes the user's files, and this one is ours
_COMPARED_ROWS = 100
_CHOICE = re.compile(r"\n\(([A-Z])\) ([^\n]*)\Z")


class Kept(NamedTuple):
    """A row of `selected.jsonl`.

    Attributes:
        question: The question, without a gold answer. If the row has only `messages`, its text is
            the user's whole turn.
        chain: The chain to learn.
        label: The row's `answer`, which is a pseudo-label.
        entropy: The question's answer entropy, or 0 if the row has none.
        turns: The texts of the row's `messages`, if it has any.
        from_messages: Whether the question was taken from them.
    """

    question: Question
    chain: str
    label: str
    entropy: float
    turns: tuple[str, ...]
    from_messages: bool


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """Takes from a file's rows as many as `is_kept` needs, which is mostly one."""
    first = list(itertools.islice(rows, 1))
    is_unclear = first and {"chain", "entropy"} <= set(map(fold, first[0].values))
    return first + list(itertools.islice(rows, _COMPARED_ROWS if is_unclear else 0))


def is_kept(rows: Sequence[Row], columns: Mapping[str, str]) -> bool:
    """Returns whether a file that begins with `rows` holds kept chains rather than sampled ones."""
    first, names = rows[0], {fold(name) for name in rows[0].values}
    if columns.get("chains", "chains") != "chains" or "chains" in names:
        return False
    turns = lookup(first.values, "messages")
    is_answered = isinstance(turns, list) and turns and lookup(turns[-1], "role") == "assistant"
    is_whole = is_answered and {"chain", "entropy"} <= names  # whatever columns were added
    if not is_whole and has_sampled_chains(first):
        return False
    is_named = os.path.basename(file_of(first.origin)).lower().startswith("selected")
    has_entropy = "entropy" in names and _has_one_entropy_per_question(rows)
    return bool(is_answered or ("chain" in names and (is_named or has_entropy)))


def _has_one_entropy_per_question(rows: Iterable[Row]) -> bool:
    """A sampler may log each chain's own entropy, which is not the entropy of the answers."""
    cells = ([lookup(row.values, name) for name in ("id", "question", "entropy")] for row in rows)
    found = {(str(name), str(text), _entropy(value)) for name, text, value in cells if value}
    return len(found) == len({each[:2] for each in found})


def refuse_selected(where: str) -> NoReturn:
    """Raises the error for kept chains in a place that needs all of a question's chains."""
    raise UserError(
        f"{where} holds chains that a gate has already kept, whose answers are pseudo-labels. "
        "Only workflow=train and the job can use them, as data.chains. To gate again, name the "
        "workdir that sampled them. If each row is a sampled chain after all, name its column "
        "with --config.data.columns.chains=NAME."
    )


def read_kept(rows: Iterable[Row]) -> Iterator[Kept]:
    """Yields the rows that are not blank. Of a row's `chain` and `messages`, `chain` counts."""
    for row in rows:
        if all(value in (None, "") for value in row.values.values()):
            continue
        turns, values = _turns(row), {fold(name): value for name, value in row.values.items()}
        if from_messages := bool(turns and "question" not in values):
            values["question"] = turns[-2]
        chain = turns[-1] if turns and "chain" not in values else values.get("chain")
        if not (chain := as_text(chain, "chains", row.origin).strip("\0").strip()):
            raise missing("chain", "chain", values | {"chain": ""}, row.origin)
        blind = {name: values[name] for name in values if name in ("id", "question", "choices")}
        yield Kept(
            question=to_question(row._replace(values=blind), _OWN_NAMES),
            chain=chain,
            label="" if (answer := values.get("answer")) is None else str(answer).strip(),
            entropy=_entropy(values.get("entropy")),
            turns=turns,
            from_messages=from_messages,
        )


def with_choices(question: Question) -> Question:
    """Moves the lettered lines with which a prompt's question ends back into its choices."""
    text, found = question.text, list[tuple[str, str]]()
    while (match := _CHOICE.search(text)) and len(found) < len(string.ascii_uppercase):
        text = text[: match.start()]
        found.insert(0, (match[1], match[2]))
    if len(found) < 2 or not string.ascii_uppercase.startswith("".join(c[0] for c in found)):
        return question
    return dataclasses.replace(question, text=text, choices=tuple(c[1] for c in found))


def _turns(row: Row) -> tuple[str, ...]:
    """Returns the texts of a row's `messages`, which end with the question and the chain."""
    turns = lookup(row.values, "messages")
    if isinstance(turns, list) and [lookup(t, "role") for t in turns[-2:]] == ["user", "assistant"]:
        return tuple(content_text(lookup(turn, "content"), row.origin) for turn in turns)
    if lookup(row.values, "question") and lookup(row.values, "chain"):
        return ()
    if turns:
        raise UserError(
            f"{row.origin}: 'messages' must be a list that ends with the user's question and the "
            f"assistant's chain, found {str(turns)[:60]!r}. Mend it or remove the row."
        )
    return ()


def _entropy(value: Any) -> float:
    """The entropy only ranks demonstrations, so a cell that is no number is not worth an error."""
    try:
        entropy = float(str(value).replace(",", "."))
    except ValueError:
        return 0.0
    return entropy if math.isfinite(entropy) else 0.0
