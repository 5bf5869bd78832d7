"""Formats the gate's metrics per class, and says when the kept chains have collapsed."""

from collections.abc import Iterator, Mapping, Sequence

from semicot_jax.report.tables import interval, listed, percent, shortened, table
from semicot_jax.report.verdicts import Metrics

SHOWN = 20  # the classes of a table; the report folds the others away
MOST = 2000  # the classes of a report
_NAMED = 4  # the classes of a sentence
_REFERENCES = {
    "labeled": "of the labeled questions",
    "gold": "of the pool's gold answers",
    "even": "if the right option were at a random place",
}
_MEANINGS = {
    "labeled": "The share of the labeled questions with this gold answer, and their number.",
    "kept chains": "The share of the kept chains, the rows of selected.jsonl, with this answer.",
    "kept questions": "The same for the questions that have a kept chain, each counted once.",
    "coverage by vote": "Of the pool's questions whose most voted answer is this class, the share "
    "that the gate accepts.",
    "precision": "Of the n accepted questions that got this answer and have a gold answer, the "
    "share that are right, with its Wilson interval.",
    "coverage by gold": "Of the pool's questions whose gold answer is this class, the share that "
    "the gate accepts, with any answer.",
    "recall": "Of those same questions, the share that the gate accepts with the right answer.",
}


def holder(results: Metrics) -> Metrics:
    """Returns the part of the results that may have `classes`: the gate, or without one, all."""
    return results.get("gate") or results


def collapse(gate: Metrics) -> Iterator[str]:
    """Yields a sentence on the classes that dominate the kept chains, or else have vanished."""
    if found := gate.get("classes", {}).get("collapse"):
        shift = _shift(gate["classes"], found["dominant"] or found["vanished"])
        yield f"The pseudo-labels have collapsed: {shift}."


def advice(gate: Metrics) -> Iterator[str]:
    """Yields what else there is to say of a collapse, and what to do, if there is one."""
    if not (found := gate.get("classes", {}).get("collapse")):
        return
    if found["dominant"] and found["vanished"]:
        yield f"Other classes have vanished: {_shift(gate['classes'], found['vanished'])}."
    yield (
        "A student is likely to learn this bias. Read some of the kept chains, show the teacher "
        "every class (demonstrations.num_labeled), describe the classes in task.system, or use a "
        "stronger teacher. If the rejected questions have the other answers, raise "
        "gate.max_entropy."
    )
    if found["against"] == "labeled" and not _has_gold(gate["classes"]):
        yield "If the pool's true classes are as uneven as the kept ones, this is a false alarm."


def notes(gate: Metrics) -> Iterator[str]:
    """Yields sentences on the classes that are not shown or not kept, and on missing columns."""
    every = _ordered(gate["classes"])
    has_labeled = any(row["labeled"] for row in every)
    if len(every) > SHOWN:
        which = "furthest from their labeled share" if has_labeled else "largest"
        yield (
            f"Of {len(every):,} classes, the {SHOWN} whose kept share is {which} are shown. "
            "results.json has them all."
        )
    said = (gate["classes"]["collapse"] or {}).get("vanished", ())
    if empty := [r["class"] for r in every if not r["kept_chains"] and r["class"] not in said]:
        yield f"No kept chain has the answer {_names(empty)}."
    if not _has_gold(gate["classes"]):
        yield "With gold answers in the pool, this table would also give precision and recall."
    if not has_labeled:
        yield "There are no labeled questions to compare the kept shares with."


def rows(gate: Metrics) -> list[list[str]]:
    """Returns a header and a row for each class, without the columns that are empty for all.

    Among many classes, the most skewed ones come first.
    """
    every = [*map(_row, _ordered(gate["classes"]))]
    header = [name for name in every[0] if any(row[name] != "-" for row in every)]
    return [header, *([row[name] for name in header] for row in every)]


def meanings(header: Sequence[str]) -> dict[str, str]:
    """Returns what the columns of a table's header mean."""
    return {name: _MEANINGS[name] for name in header if name in _MEANINGS}


def text(gate: Metrics) -> Iterator[str]:
    """Yields the lines of the table and its notes for the terminal."""
    header, *every = rows(gate)
    yield from table([header, *every[:SHOWN]])
    yield from notes(gate)


def _shift(classes: Metrics, shares: Mapping[str, float]) -> str:
    """Returns a clause that sets some classes' kept chains against their expected `shares`."""
    kept = {row["class"]: row["kept_chains"] for row in classes["rows"]}
    count = sum(kept[name] for name in shares)
    total = f"{sum(kept.values()):,} kept chains"
    some = f"{count:,} of {total} have" if count else f"none of the {total} has"
    return (
        f"{some} the answer {_names(list(shares))}, against {sum(shares.values()):.0%} "
        f"{_REFERENCES[classes['collapse']['against']]}"
    )


def _has_gold(classes: Metrics) -> bool:
    return any(row["coverage_n"] for row in classes["rows"])


def _ordered(classes: Metrics) -> Sequence[Metrics]:
    def skew(row: Metrics) -> float:
        return abs((row["kept_share"] or 0) - (row["labeled_share"] or 0))

    every = classes["rows"]
    return every if len(every) <= SHOWN else sorted(every, key=skew, reverse=True)


def _row(row: Metrics) -> dict[str, str]:
    def counted(share: str, count: str) -> str:
        return "-" if row[share] is None else f"{percent(row[share])} ({row[count]:,})"

    def coverage(share: str) -> str:
        return "-" if row[share] is None else f"{percent(row[share])} of {row[f'{share}_n']:,}"

    return {
        "class": shortened(row["class"]),
        "labeled": counted("labeled_share", "labeled"),
        "kept chains": counted("kept_share", "kept_chains"),
        "kept questions": counted("kept_question_share", "kept_questions"),
        "coverage by vote": coverage("vote_coverage"),
        "precision": percent(row["precision"]),
        "95% interval": interval(row["precision_ci"]),
        "n": f"{row['precision_n']:,}" if row["precision_n"] else "-",
        "coverage by gold": coverage("coverage"),
        "recall": percent(row["recall"]),
    }


def _names(names: Sequence[str]) -> str:
    shown = [f'"{shortened(name)}"' for name in names[:_NAMED]]
    others = [f"{len(names) - _NAMED:,} more"] * (len(names) > _NAMED)
    return listed([*shown, *others], "or")
