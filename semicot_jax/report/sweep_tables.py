"""Formats a sweep's metrics as tables for the terminal, Markdown and spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.report import verdicts
from semicot_jax.report.tables import percent, points, table
from semicot_jax.report.verdicts import Metrics

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|\b_|_\b")


def label(point: Metrics) -> str:
    """Returns a short name for a point of the grid, such as `method=uda, steps=100`."""
    values = point["values"].items()
    return ", ".join(f"{name.rpartition('.')[2]}={_value(v)}" for name, v in values) or "all"


def overview(sweep: Metrics) -> list[list[str]]:
    """Returns a header and a row for each point, without the columns that are always empty."""
    rows = list(map(_row, sweep["points"], verdicts.main_comparisons(sweep)))
    fullest = sorted(rows, key=len, reverse=True)
    header = list(dict.fromkeys(name for row in fullest for name in row if row[name] != "-"))
    return [header, *([row.get(name, "-") for name in header] for row in rows)]


def _row(point: Metrics, pair: Metrics | None) -> dict[str, str]:
    main = "student" if "train.method" in point["values"] else point["main"]
    row = {name: _value(value) for name, value in point["values"].items()}
    row["seeds"] = f"{point['finished']}/{len(point['trials'])}"
    if arm := point["arms"].get(point["main"]):
        low, high = arm["ci"]
        row[main] = f"{percent(arm['accuracy'])} ({100 * low:.1f}–{100 * high:.1f})"
    if pair:
        low, high = map(points, pair["ci"])
        row[f"against {pair['baseline']}"] = f"{points(pair['difference'])} ({low} to {high})"
        row["across seeds"] = " to ".join(map(points, pair["seeds_ci"] or ())) or "-"
        row |= {"Holm's p": f"{pair['p_holm']:.2g}", "verdict": pair["verdict"]}
    if point["certified"] or "gate.target_precision" in point["values"]:
        row["certified"] = f"{point['certified']}/{point['finished']}"
        row["threshold"] = f"{point['threshold']:.2f}" if point["finished"] else "-"
    row |= {name: percent(point[name]) for name in ("coverage", "precision")}
    row |= {"used": percent(point["unlabeled_used"]), "right": percent(point["used_precision"])}
    row |= {
        name: percent(arm["accuracy"])
        for name, arm in point["arms"].items()
        if name != point["main"]
    }
    return row


def errors(sweep: Metrics) -> list[str]:
    """Returns a sentence for each trial that failed."""
    return [f"{name} failed: {why}" for p in sweep["points"] for name, why in p["errors"].items()]


def text(sweep: Metrics) -> Iterator[str]:
    """Yields the lines of the overview, the errors and the verdicts for the terminal."""
    yield from (*table(overview(sweep)), "", *errors(sweep), *verdicts.of_sweep(sweep))


def markdown(sweep: Metrics) -> str:
    """Returns the overview, the errors and the verdicts as Markdown, with any markup escaped."""

    def plain(cell: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", " ".join(cell.split()))

    header, *rows = ([*map(plain, row)] for row in overview(sweep))
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    notes = [f"\n{plain(line)}" for line in (*errors(sweep), *verdicts.of_sweep(sweep))]
    return "\n".join([*lines, *notes, ""])


def arms_csv(sweep: Metrics) -> str:
    """Returns a CSV table with a row for each point and arm."""
    of_gate = ("certified", "threshold", "coverage", "precision", "precision_ci")
    names = ("finished", *of_gate, "unlabeled_used", "used_precision")
    return _csv(
        {
            **point["values"],
            **{name: point[name] for name in names},
            "arm": name,
            **{key: arm.get(key) for key in ("accuracy", "ci", "n", "unreadable")},
            "error": next(iter(point["errors"].values()), None),
        }
        for point in sweep["points"]
        for name, arm in (point["arms"] or {None: {}}).items()
    )


def comparisons_csv(sweep: Metrics) -> str:
    """Returns a CSV table with a row for each comparison."""
    names = ("difference", "ci", "seeds_ci", "p_value", "p_holm", "verdict")
    return _csv(
        {
            **sweep["points"][pair["point"]]["values"],
            "arm": pair["arm"],
            "baseline": pair["baseline"],
            "baseline_setting": label(sweep["points"][pair["baseline_point"]]),
            **{name: pair[name] for name in names},
        }
        for pair in sweep["comparisons"]
    )


def _csv(rows: Iterable[Mapping[str, Any]]) -> str:
    writer = csv.writer(file := io.StringIO())
    for number, row in enumerate(map(_flat, rows)):
        writer.writerows([row.values()] if number else [row.keys(), row.values()])
    return file.getvalue()


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a row's cells, with two for each interval.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    cells: dict[str, Any] = {}
    for name, value in row.items():
        if name.split("_")[-1] == "ci":
            cells[f"{name}_low"], cells[f"{name}_high"] = value or (None, None)
        elif isinstance(value, str | tuple):
            cells[name] = "'" * bool(_FORMULA.match(_value(value))) + _value(value)
        else:
            cells[name] = value
    return cells


def _value(value: Any) -> str:
    several = isinstance(value, Sequence) and not isinstance(value, str)
    return "+".join(map(str, value)) if several else str(value)
