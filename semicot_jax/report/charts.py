"""Computes the geometry of the report's charts, which `templates/charts.html` draws as SVG."""

import dataclasses
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.report.tables import interval, percent, shortened
from semicot_jax.report.verdicts import Metrics

Point = tuple[float, float]
Ticks = Sequence[tuple[float, str]]

_SHARES: Ticks = [(step / 5, f"{20 * step}%") for step in range(6)]
_CURVE_POINTS = 120
_ROW = 26  # the height of an arm's row, in pixels
_MOST_NUMBERED = 30  # the settings that a chart can tell apart by a number
RIGHT = 22  # the margin to the right of a plot, in pixels


class Mark(NamedTuple):
    """One shape in a chart.

    Attributes:
        shape: "line", "dot", "bar" or "label".
        style: A class of the style sheet.
        at: Its points, in the units of the axes. A bar has its top left and bottom right corner.
        text: Its tooltip, or a label's text.
    """

    shape: str
    style: str
    at: Sequence[Point]
    text: str = ""


@dataclasses.dataclass
class Chart:
    """A chart's axes and marks.

    An axis spans its ticks, which are (value, label) pairs. `legend` names each style of mark.
    `notes` are lines of text below it. `height` and the margin `left` are in pixels. A chart takes
    the width that it is given, so `x` converts a value to a percentage, and `y` to pixels.
    """

    x_title: str
    x_ticks: Ticks
    y_title: str
    y_ticks: Ticks
    marks: list[Mark] = dataclasses.field(default_factory=list)
    legend: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    height: int = 300
    left: int = 58

    def x(self, value: float) -> float:
        return _scaled(value, self.x_ticks, 0, 100)

    def y(self, value: float) -> float:
        return _scaled(value, self.y_ticks, self.height - 44, 18)


def _scaled(value: float, ticks: Ticks, start: int, end: int) -> float:
    low, high = ticks[0][0], ticks[-1][0]
    return round(start + (end - start) * (value - low) / (high - low), 2)


def _ticks(low: float, high: float, form: str = "g", least: float = 0) -> Ticks:
    """Returns about five round ticks that enclose the range, at least `least` apart."""
    rough = max((high - low) / 5, least) or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [(n * step, format(n * step, form)) for n in range(first, last + 1)]


def precision_coverage(rows: Sequence[tuple[str, Metrics]], target: float | None = None) -> Chart:
    """Returns a chart with a dot for each named row's coverage and precision, and its interval."""
    lowest = min([0.9, target or 1, *(row["precision_ci"][0] for _, row in rows)])
    chart = Chart("coverage", _SHARES, "precision", _ticks(lowest, 1, ".0%"))
    if target:
        chart.marks.append(Mark("line", "target", [(0, target), (1, target)]))
        chart.legend["target"] = "target"
    for name, row in rows:
        x, y = row["coverage"], row["precision"]
        text = f"{name}: coverage {percent(x)}, precision {percent(y)}"
        chart.marks.append(Mark("line", "whisker", [(x, end) for end in row["precision_ci"]]))
        chart.marks.append(Mark("dot", "c0", [(x, y)], text))
    return chart


def settings(rows: Sequence[tuple[str, Metrics]]) -> Chart:
    """Returns `precision_coverage` with a number at each dot, and notes that give their names."""
    chart = precision_coverage(rows)
    names: dict[Point, list[str]] = {}
    for name, row in rows:
        names.setdefault((row["coverage"], row["precision"]), []).append(shortened(name))
    for number, (at, same) in enumerate(names.items() if len(rows) <= _MOST_NUMBERED else (), 1):
        chart.marks.append(Mark("label", "", [at], str(number)))
        chart.notes += [f"{number}: {name}" for name in same]
    return chart


def threshold_curve(gate: Metrics) -> Chart:
    """Returns a chart of each threshold's precision and coverage, with the chosen one marked.

    Without gold answers there is no precision, so it shows the coverage of each threshold.
    """
    rows = sorted([*gate["thresholds"], gate], key=lambda row: row["max_entropy"])
    if gate["precision"] is None and not any(row["precision_n"] for row in rows):
        axes = "max_entropy", "coverage"
        chart = Chart("threshold", _ticks(0, 1), "coverage", _SHARES)
    else:
        rows, axes = [row for row in rows if row["precision_n"]], ("coverage", "precision")
        named = [(f"threshold {row['max_entropy']:g}", row) for row in rows]
        chart = precision_coverage(named, gate["calibration"]["target_precision"])
    chart.marks.insert(0, Mark("line", "c0", [(row[axes[0]], row[axes[1]]) for row in rows]))
    if gate[axes[1]] is not None:
        chart.legend["chosen"] = text = f"chosen threshold: {gate['max_entropy']:g}"
        chart.marks.append(Mark("dot", "chosen", [(gate[axes[0]], gate[axes[1]])], text))
    return chart


def histogram(gate: Metrics) -> Chart:
    """Returns a histogram of the answer entropy, stacked by whether the majority is right."""
    found: Mapping[str, Sequence[int]] = gate["histogram"]
    totals = [sum(counts) for counts in zip(*found.values(), strict=True)]
    chart = Chart("answer entropy", _ticks(0, 1), "questions", _ticks(0, max(totals), ",.0f", 1))
    names = {"right": "majority answer right", "wrong": "wrong", "unknown": "no gold answer"}
    chart.legend = {kind: name for kind, name in names.items() if any(found[kind])}
    for index in range(bins := len(totals)):
        left, right, below = index / bins, (index + 1) / bins, 0
        for kind in chart.legend:
            if count := found[kind][index]:
                text = f"{left:g} to {right:g}: {count:,} {kind}"
                chart.marks.append(Mark("bar", kind, [(left, below + count), (right, below)], text))
                below += count
    ends = [(gate["max_entropy"], chart.y_ticks[end][0]) for end in (0, -1)]
    chart.marks.append(Mark("line", "target", ends))
    chart.legend["target"] = "threshold"
    return chart


def accuracies(arms: Mapping[str, Metrics]) -> Chart:
    """Returns a chart with a row for each arm's accuracy and its interval."""
    return shares("accuracy", [(name, arm["accuracy"], arm["ci"]) for name, arm in arms.items()])


def shares(title: str, rows: Sequence[tuple[str, float, Sequence[float]]]) -> Chart:
    """Returns a chart with a row for each name, share and interval."""
    names: Ticks = [(-place, shortened(row[0])) for place, row in enumerate(rows)][::-1]
    ticks = [(-len(rows) + 0.4, ""), *names, (0.5, "")]
    left = 16 + text_width(name for _, name in names)
    chart = Chart(title, _SHARES, "", ticks, height=70 + _ROW * len(rows), left=left)
    for place, (name, value, ends) in enumerate(rows):
        text = f"{name}: {percent(value)} ({interval(ends)})"
        chart.marks.append(Mark("line", "c0", [(end, -place) for end in ends]))
        chart.marks.append(Mark("dot", "c0", [(value, -place)], text))
    return chart


def text_width(lines: Iterable[str]) -> int:
    """Returns about how many pixels the longest line takes in a chart's font."""

    def width(letter: str) -> int:
        is_wide = letter in "mwMW=%" or unicodedata.east_asian_width(letter) in "WF"
        return 12 if is_wide else 9 if letter.isupper() else 7

    return max((sum(map(width, line)) for line in lines), default=0)


def training(histories: Mapping[str, Sequence[Mapping[str, Any]]], name: str) -> Chart | None:
    """Returns a chart of each student's metric `name` over the steps, or None if none has it.

    A long curve is averaged over equal stretches of steps.
    """
    curves = {}
    for student, history in histories.items():
        each = [(row["step"], row[name]) for row in history if name in row]
        size = math.ceil(len(each) / _CURVE_POINTS) or 1
        runs = (each[start : start + size] for start in range(0, len(each), size))
        curves[student] = [(run[-1][0], sum(y for _, y in run) / len(run)) for run in runs]
    if not (every := [point for curve in curves.values() for point in curve]):
        return None
    steps, values = zip(*every, strict=True)
    y_ticks = _SHARES if "accuracy" in name else _ticks(min(0, *values), max(values))
    chart = Chart("step", _ticks(0, max(steps), ",.0f", 1), name.replace("_", " "), y_ticks)
    for number, (student, curve) in enumerate(curves.items()):
        chart.legend[style := f"c{number % 5}"] = student
        chart.marks.append(Mark("line" if len(curve) > 1 else "dot", style, curve, student))
    return chart
