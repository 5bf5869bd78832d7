"""A sweep's figures as tables: for the terminal, Markdown and spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.report import verdicts
from semicot_jax.report.tables import percent, points, table
from semicot_jax.report.verdicts import Figures

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|\b_|_\b")


def label(point: Figures) -> str:
    names = [
        f"{name.rpartition('.')[2]}={_value(value)}" for name, value in point["values"].items()
    ]
    return ", ".join(names) or "all"


def overview(sweep: Figures) -> list[list[str]]:
    """A header, and a row per point. A column that is empty throughout is left out."""
    rows = [
        _row(point, pair)
        for point, pair in zip(sweep["points"], verdicts.main_comparisons(sweep), strict=True)
    ]
    fullest = sorted(rows, key=len, reverse=True)
    header = list(dict.fromkeys(name for row in fullest for name in row if row[name] != "-"))
    return [header, *([row.get(name, "-") for name in header] for row in rows)]


def _row(point: Figures, pair: Figures | None) -> dict[str, str]:
    main = "student" if "train.method" in point["values"] else point["main"]
    row = {name: _value(value) for name, value in point["values"].items()}
    row["seeds"] = f"{point['finished']}/{len(point['trials'])}"
    if arm := point["arms"].get(point["main"]):
        row[main] = (
            f"{percent(arm['accuracy'])} ({100 * arm['ci'][0]:.1f}–{100 * arm['ci'][1]:.1f})"
        )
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


def errors(sweep: Figures) -> list[str]:
    return [f"{name} failed: {why}" for p in sweep["points"] for name, why in p["errors"].items()]


def text(sweep: Figures) -> Iterator[str]:
    yield from (*table(overview(sweep)), "", *errors(sweep), *verdicts.of_sweep(sweep))


def markdown(sweep: Figures) -> str:
    def plain(cell: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", " ".join(cell.split()))

    header, *rows = ([*map(plain, row)] for row in overview(sweep))
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    notes = [f"\n{plain(line)}" for line in (*errors(sweep), *verdicts.of_sweep(sweep))]
    return "\n".join([*lines, *notes, ""])


def arms_csv(sweep: Figures) -> str:
    """A row per point and arm."""
    names = (
        "finished",
        "certified",
        "threshold",
        "coverage",
        "precision",
        "precision_ci",
        "unlabeled_used",
        "used_precision",
    )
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


def comparisons_csv(sweep: Figures) -> str:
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
    """An interval takes two cells. Text that a spreadsheet would run gets a ' in front."""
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
    return (
        "+".join(map(str, value))
        if isinstance(value, Sequence) and not isinstance(value, str)
        else str(value)
    )
