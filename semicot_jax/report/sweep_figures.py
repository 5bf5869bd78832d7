"""The figures of a sweep, which its report shows and which are also saved as SVG files."""

from typing import NamedTuple

from semicot_jax.report import charts, sweep_columns, sweep_tables
from semicot_jax.report.verdicts import Metrics

FILES = _ACCURACY, _PRECISION, _COVERAGE = [
    f"figures/{name}.svg" for name in ("accuracy", "precision_coverage", "coverage")
]


class Figure(NamedTuple):
    """A chart with its title, and the title of the part of the table that it belongs to."""

    title: str
    chart: charts.Chart
    part: str


def figures(sweep: Metrics) -> dict[str, Figure]:
    """Returns the figures that the finished trials allow, by their file in `FILES`."""
    named = [(sweep_tables.label(point), point) for point in sweep["points"]]
    tested = [
        (f"{name}: {arm}", each["accuracy"], each["ci"])
        for name, point in named
        for arm, each in point["arms"].items()
        if point["main"] in (arm, None)
    ]
    found = {}
    if tested:
        title, chart = "Accuracy per setting, with 95% intervals", charts.shares("accuracy", tested)
        found[_ACCURACY] = Figure(title, chart, sweep_columns.TEST)
    if judged := [(name, point) for name, point in named if point["precision"] is not None]:
        title, chart = "Precision against coverage, with 95% intervals", charts.settings(judged)
        found[_PRECISION] = Figure(title, chart, sweep_columns.GATE)
    elif gated := [(name, p["coverage"], p["coverage_ci"]) for name, p in named if p["questions"]]:
        title, chart = "Coverage per setting, with 95% intervals", charts.shares("coverage", gated)
        found[_COVERAGE] = Figure(title, chart, sweep_columns.GATE)
    return found
