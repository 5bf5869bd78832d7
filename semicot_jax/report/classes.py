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
COLUMNS = {
    "labeled": "The share of the labeled questions with this gold answer, and their number.",
    "kept chains": "The share of the kept chains, the rows of selected.jsonl, with this answer.",
    "kept questions": "The same for the questions that have a kept chain, each counted once.",
    "precision": "Of the n accepted questions that got this answer and have a gold answer, the "
    "share that are right, with its Wilson interval.",
    "coverage": "Of the pool's questions whose gold answer is the class, the share that the gate "
    "accepts, with any answer. Their number is in the column gold.",
    "recall": "Of those same questions, the share that the gate accepts with the right answer.",
}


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
        yield f"In that collapse, {_shift(gate['classes'], found['vanished'])}."
    yield (
        "A student is likely to learn such a collapse. Read some of the kept chains, show the "
        "teacher every class (demonstrations.num_labeled), describe the classes in task.system, or "
        "use a stronger teacher. If the rejected questions have the other answers, raise "
        "gate.max_entropy."
    )
    if found["against"] == "labeled" and gate["chain_accuracy"] is None:
        yield "If the pool really is that much more uneven than the labeled questions, all is well."


def notes(gate: Metrics) -> Iterator[str]:
    """Yields sentences on the classes that are not shown or not kept, and on blank columns."""
    every = _ordered(gate["classes"])
    has_labeled = any(row["labeled"] for row in every)
    if len(every) > SHOWN:
        which = "furthest from their labeled share" if has_labeled else "largest"
        yield (
            f"Of {len(every):,} classes, the {SHOWN} whose kept share is {which} are shown. "
            "results.json has them all."
        )
    if empty := [row["class"] for row in every if not row["kept_chains"]]:
        yield f"No kept chain has the answer {_names(empty)}."
    if not any(row["coverage_n"] for row in every):
        yield "Precision, coverage and recall per class need gold answers in the pool."
    if not has_labeled:
        yield "There are no labeled questions to compare the kept shares with."


def rows(gate: Metrics) -> list[list[str]]:
    """Returns a header and a row for each class. Among many, the most skewed ones come first."""
    header = ["class", "labeled", "kept chains", "kept questions", "precision", "95% interval"]
    return [[*header, "n", "coverage", "recall", "gold"], *map(_row, _ordered(gate["classes"]))]


def text(gate: Metrics) -> Iterator[str]:
    """Yields the lines of the table and its notes for the terminal."""
    header, *every = rows(gate)
    yield from table([header, *every[:SHOWN]])
    yield from notes(gate)


def _shift(classes: Metrics, shares: Mapping[str, float]) -> str:
    """Returns a clause that sets some classes' kept chains against their expected `shares`."""
    kept = {row["class"]: row["kept_chains"] for row in classes["rows"]}
    count = sum(kept[name] for name in shares)
    return (
        f"{f'{count:,}' if count else 'none'} of {sum(kept.values()):,} kept chains have the "
        f"answer {_names(list(shares))}, against {sum(shares.values()):.0%} "
        f"{_REFERENCES[classes['collapse']['against']]}"
    )


def _ordered(classes: Metrics) -> Sequence[Metrics]:
    def skew(row: Metrics) -> float:
        return abs((row["kept_share"] or 0) - (row["labeled_share"] or 0))

    every = classes["rows"]
    return every if len(every) <= SHOWN else sorted(every, key=skew, reverse=True)


def _row(row: Metrics) -> list[str]:
    def counted(share: str, count: str) -> str:
        return "-" if row[share] is None else f"{percent(row[share])} ({row[count]:,})"

    return [
        shortened(row["class"]),
        counted("labeled_share", "labeled"),
        counted("kept_share", "kept_chains"),
        counted("kept_question_share", "kept_questions"),
        percent(row["precision"]),
        interval(row["precision_ci"]),
        f"{row['precision_n']:,}" if row["precision_n"] else "-",
        percent(row["coverage"]),
        percent(row["recall"]),
        f"{row['coverage_n']:,}" if row["coverage_n"] else "-",
    ]


def _names(names: Sequence[str]) -> str:
    shown = [f'"{shortened(name)}"' for name in names[:_NAMED]]
    others = [f"{len(names) - _NAMED:,} more"] * (len(names) > _NAMED)
    return listed([*shown, *others], "or")
