"""Formats the results of the `benchmark` workflow as tables and as a plot."""

from collections.abc import Iterator, Mapping
from typing import Any

import jinja2

from semicot_jax.report.tables import percent, table

OURS = "semicot_jax"
_BAR, _WIDTH = 20, 380  # the height of a bar's row and the length of the longest bar, in pixels

_PLOT = """\
<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{{ height }}" role="img"
 font-family="sans-serif" font-size="13" fill="#222">
<title>Tokens per second</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="bold">Tokens per second: {{ model }}</text>
<text x="16" y="46" fill="#555">{{ setting }}</text>
{% for line in lines %}{% if "length" in line -%}
<text x="186" y="{{ line.y }}" text-anchor="end">{{ line.name }}</text>
<rect x="194" y="{{ line.y - 12 }}" width="{{ line.length }}" height="15"
 fill="{{ '#1a6fb5' if line.ours else '#a6adb4' }}"/>
<text x="{{ 200 + line.length }}" y="{{ line.y }}">{{ line.value }}</text>
{% else -%}
<text x="16" y="{{ line.y }}" font-weight="bold">{{ line.name }}</text>
{% endif %}{% endfor -%}
</svg>
"""


def _name(point: Mapping[str, Any]) -> str:
    return f"{point['shots']}-shot, K={point['num_chains']}, batch {point['batch_size']}"


def _setting(found: Mapping[str, Any]) -> str:
    hardware = "{devices} × {device}, {cores} CPU cores per host".format(**found["hardware"])
    weights = ", random weights" * found["random_weights"]
    return f"{hardware}, {found['dtype']}{weights}, {found['new_tokens']} new tokens"


def _compared(found: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yields the name and the timing of each measurement for which baselines were timed too."""
    yield from ((_name(point), point) for point in found["sampling"] if point.get("peers"))
    yield from ((f"{row['kind']} training", row) for row in found["training"] if row.get("peers"))


def tables(found: Mapping[str, Any]) -> Iterator[str]:
    """Yields the lines that give the sampling and training speeds, and those of the baselines."""
    yield f"{found['model']} on {_setting(found)}."
    header = ["tokens/s", "chains/s", "prefill s", "decode s", "compile s", "occupancy", "peak GiB"]

    def cells(run: Mapping[str, Any]) -> list[str]:
        times = (f"{run[f'{part}_seconds']:.1f}" for part in ("prefill", "decode", "compile"))
        rates = f"{run['tokens_per_second']:,.0f}", f"{run['chains_per_second']:.2f}"
        return [*rates, *times, percent(run["occupancy"]), f"{run['peak_bytes'] / 2**30:.1f}"]

    rows = [[_name(p), *cells(p), percent(p["roofline_share"])] for p in found["sampling"]]
    rows += [[f"real stops, early_stop={r['early_stop']}", *cells(r), "-"] for r in found["pool"]]
    yield from table([["sampling", *header, "of roofline"], *rows]) if rows else ()
    for row in found["training"]:
        rate, mfu = row["tokens_per_second"], percent(row["mfu"])
        yield f"{row['kind']} training: {rate:,.0f} tokens/s, {mfu} of the measured matrix rate."
    for name, ours in _compared(found):
        for peer, theirs in ours["peers"].items():
            if "failed" in theirs:
                yield f"{name}: {peer} gave no timing. {theirs['failed']}"
            else:
                rate = theirs["tokens_per_second"]
                yield f"{name}: {theirs['ratio']:.2f}× the speed of {peer} ({rate:,.1f} tokens/s)."


def plot(found: Mapping[str, Any]) -> str:
    """Returns an SVG bar chart of tokens per second. Each group of bars has its own scale."""
    groups = {
        name: [
            (OURS, ours),
            *((peer, run) for peer, run in ours["peers"].items() if "ratio" in run),
        ]
        for name, ours in _compared(found)
    }
    for name, runs in {
        "Sampling": [(_name(point), point) for point in found["sampling"]],
        "With real stop tokens": [(f"early_stop={r['early_stop']}", r) for r in found["pool"]],
        "Training": [(row["kind"], row) for row in found["training"]],
    }.items():
        if not all(run.get("peers") for _, run in runs):
            groups[name] = runs
    lines, y = [], 50
    for title, runs in groups.items():
        lines.append({"name": title, "y": (y := y + 30)})
        longest = max(run["tokens_per_second"] for _, run in runs)
        for name, run in runs:
            rate = run["tokens_per_second"]
            note = f" (ours is {run['ratio']:.1f}×)" if "ratio" in run else ""
            bar = {"length": round(_WIDTH * rate / longest), "value": f"{rate:,.0f}{note}"}
            lines.append({"name": name, "y": (y := y + _BAR), "ours": not note, **bar})
    return jinja2.Template(_PLOT, autoescape=True).render(
        lines=lines, height=y + _BAR, model=found["model"], setting=_setting(found)
    )
