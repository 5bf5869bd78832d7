"""The columns of a sweep's table: each point's cells, and what they mean."""

from collections.abc import Sequence
from typing import NamedTuple

from semicot_jax.report import verdicts
from semicot_jax.report.tables import percent, points, span
from semicot_jax.report.verdicts import Metrics

TEST, GATE, COST = "On the test questions", "The gate", "The cost of one run alone"
_ARMS = "each arm"
_COMMON = {
    "seeds": "How many of the setting's trials have finished. The other columns pool them, and "
    "all intervals are 95%.",
    "reports": "Links to the report of each finished trial.",
}
_MEANINGS = {
    _ARMS: "Its accuracy, with a Wilson interval over the distinct test questions. The column "
    "student is the arm of the setting's train.method.",
    "against": "The student's accuracy minus that baseline's, in points, with a paired bootstrap "
    "interval, unless the difference is the same on every question. Without a student, it is that "
    "of semicot_demos.",
    "across seeds": "Student's t interval of that difference over the seeds.",
    "Holm's p": "The p-value of that difference, corrected for all of the sweep's comparisons.",
    "verdict": "Better or worse only if Holm's p is below 0.05 and the interval across seeds "
    "excludes 0.",
    "test n": "The number of distinct test questions.",
    "test cut": "The share of test chains that hit the length limit, in the arm with the most.",
    "certified": "In how many of the finished trials the gate's threshold is certified.",
    "threshold": "The mean of the trials' thresholds.",
    "coverage": "The share of the pool that the gate accepts, with its Wilson interval.",
    "pool n": "The number of questions in one trial's pool.",
    "precision": "The share of the accepted answers that are right, with its Wilson interval.",
    "precision n": "The number of accepted questions with a gold answer in one trial.",
    "cut": "The share of the pool's chains that hit the length limit. They are never kept.",
    "collapsed": "In how many of the finished trials the kept chains' classes have collapsed.",
    "used": "The share of the pool that the student trained on in its last round.",
    "right": "The precision of that round's pseudo-labels.",
    "chains": "The chains that one trial needs, whichever trial sampled them first. For select, "
    "they are the chains that it reads.",
    "tokens": "The tokens that the model wrote in those chains, without prompts and follow-ups.",
    "steps": "The training steps of the student and its controls together.",
}

Row = dict[str, str]


class Part(NamedTuple):
    """A group of columns, with a row for each point. A row may lack some of the `columns`."""

    title: str
    columns: list[str]
    rows: list[Row]


def parts(sweep: Metrics) -> list[Part]:
    """Returns the groups of columns, without those that are empty for every point."""
    every = sweep["points"]
    groups = {
        TEST: list(map(_tested, every, verdicts.main_comparisons(sweep))),
        GATE: list(map(_gate, every)),
        COST: list(map(_cost, every)),
    }
    found = []
    for title, rows in groups.items():
        fullest = sorted(rows, key=len, reverse=True)
        columns = dict.fromkeys(name for row in fullest for name in row if row[name] != "-")
        found.append(Part(title, list(columns), rows))
    # Before any trial has finished, one table still lists the settings.
    return [part for part in found if part.columns] or found[:1]


def meanings(shown: Sequence[Part], common: bool = True) -> dict[str, str]:
    """Returns the meaning of each column of the parts, and with `common` of those beside them."""
    names = ("against" if c.startswith("against ") else c for part in shown for c in part.columns)
    found = dict.fromkeys(name if name in _MEANINGS else _ARMS for name in names)
    return (_COMMON if common else {}) | {name: _MEANINGS[name] for name in found}


def _tested(point: Metrics, pair: Metrics | None) -> Row:
    arms, main = point["arms"], point["main"]
    row = {}
    if main:
        name = "student" if "train.method" in point["values"] else main
        row[name] = _share(arms[main]["accuracy"], arms[main]["ci"])
    if pair:
        gain, ends = points(pair["difference"]), span(pair["ci"])
        row[f"against {pair['baseline']}"] = f"{gain} ({ends})" if ends else gain
        row["across seeds"] = span(pair["seeds_ci"]) or "-"
        row |= {"Holm's p": f"{pair['p_holm']:.2g}", "verdict": pair["verdict"]}
    row["test n"] = _count(max((arm["n"] for arm in arms.values()), default=None))
    row["test cut"] = percent(max((arm["truncated"] or 0 for arm in arms.values()), default=None))
    return row | {n: _share(arm["accuracy"], arm["ci"]) for n, arm in arms.items() if n != main}


def _gate(point: Metrics) -> Row:
    row = {}
    if point["certified"] or "gate.target_precision" in point["values"]:
        row["certified"] = f"{point['certified']}/{point['finished']}"
        row["threshold"] = "-" if point["threshold"] is None else f"{point['threshold']:.2f}"
    return row | {
        "coverage": _share(point["coverage"], point["coverage_ci"]),
        "pool n": _count(point["questions"]),
        "precision": _share(point["precision"], point["precision_ci"]),
        "precision n": _count(point["precision_n"] or None),
        "cut": percent(point["truncated"]),
        "collapsed": f"{point['collapsed']}/{point['finished']}" if point["collapsed"] else "-",
        "used": percent(point["unlabeled_used"]),
        "right": percent(point["used_precision"]),
    }


def _cost(point: Metrics) -> Row:
    return {name: _count(count) for name, count in point["cost"].items()}


def _share(value: float | None, ends: Sequence[float] | None) -> str:
    return f"{percent(value)} ({100 * ends[0]:.1f}–{100 * ends[1]:.1f})" if ends else "-"


def _count(count: float | None) -> str:
    return "-" if count is None else f"{count:,.0f}"
