"""Formats a sweep's metrics as tables for the terminal, Markdown and spreadsheets."""

import csv
import io
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.report import sweep_columns, verdicts
from semicot_jax.report.tables import printable, table
from semicot_jax.report.verdicts import Metrics

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|\b_|_\b")


def label(point: Metrics) -> str:
    """Returns a short name for a point of the grid, such as `method=uda, steps=100`."""
    values = point["values"].items()
    return ", ".join(f"{name.rpartition('.')[2]}={_value(v)}" for name, v in values) or "all"


def overview(sweep: Metrics, parts: Sequence[sweep_columns.Part]) -> list[list[str]]:
    """Returns a header and a row for each point, with its setting and the columns of `parts`."""
    rows = [[*sweep["points"][0]["values"], "seeds", *(c for part in parts for c in part.columns)]]
    for place, point in enumerate(sweep["points"]):
        setting = [printable(_value(value)) for value in point["values"].values()]
        cells = [part.rows[place].get(name, "-") for part in parts for name in part.columns]
        rows.append([*setting, f"{point['finished']}/{len(point['trials'])}", *cells])
    return rows


def links(point: Metrics) -> list[tuple[str, str]]:
    """Returns the text and the relative address of a link to each finished trial's report."""
    return [
        (f"seed {seed}", f"trials/{urllib.parse.quote(name, safe='=,')}/report.html")
        for name, seed in point["finished_seeds"].items()
    ]


def errors(sweep: Metrics) -> list[str]:
    """Returns a sentence for each trial that failed."""
    return [f"{name} failed: {why}" for p in sweep["points"] for name, why in p["errors"].items()]


def text(sweep: Metrics) -> Iterator[str]:
    """Yields the lines of the verdicts, the tables and the errors for the terminal."""
    yield from verdicts.of_sweep(sweep)
    for part in sweep_columns.parts(sweep):
        yield from ("", f"{part.title}:", *table(overview(sweep, [part])))
    yield from ("", *errors(sweep), "sweep.md and report.html explain the columns.")


def markdown(sweep: Metrics, figures: Iterable[str]) -> str:
    """Returns the table with its links, the verdicts, the columns' meanings and the figures.

    Any markup in the data is escaped. `figures` are the names of the figures' files.
    """

    def plain(cell: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", " ".join(cell.split()))

    parts = sweep_columns.parts(sweep)
    header, *rows = ([*map(plain, row)] for row in overview(sweep, parts))
    header.append("reports")
    for row, point in zip(rows, sweep["points"], strict=True):
        row.append(", ".join(f"[{text}]({address})" for text, address in links(point)) or "-")
    blocks = [
        "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)),
        *map(plain, (*verdicts.of_sweep(sweep), *errors(sweep))),
        "\n".join(f"- **{name}**: {text}" for name, text in sweep_columns.meanings(parts).items()),
        *(f"![{plain(name)}]({name})" for name in figures),
    ]
    return "\n\n".join(blocks) + "\n"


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
            "truncated": arm.get("truncated"),
            **{key: point[key] for key in ("coverage_ci", "questions", "precision_n", "collapsed")},
            "pool_truncated": point["truncated"],
            **{f"cost_{key}": count for key, count in point["cost"].items()},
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
