"""Presents the hardware check's results, as an entry of `results.json` and as a Markdown page."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from semicot_jax.benchmark import targets
from semicot_jax.benchmark.checklist import Check, Metrics


def record(
    hardware: Metrics, setup: Metrics, checks: Sequence[Check], kernel_choices: Sequence[Metrics]
) -> Metrics:
    """Returns the `hardware_check` entry of `results.json`, with a verdict on each target."""
    exemption = targets.exemption(hardware["platform"], setup)
    metrics = {check.name: check.figures for check in checks}
    return {
        "hardware": hardware,
        "setup": setup,
        "checks": [dataclasses.asdict(check) for check in checks],
        "kernel_choices": list(kernel_choices),
        "targets": targets.verdicts(metrics, apply=exemption is None),
        "targets_exemption": exemption,
    }


def markdown(found: Metrics) -> str:
    """Returns the text of `hardware_check.md` for an entry that `record` made."""
    return "\n".join(_lines(found)) + "\n"


def _lines(found: Metrics) -> Iterator[str]:
    checks = found["checks"]
    yield from ("# Hardware check", "", _outcome(checks), "")
    yield (
        "It ran on {devices} × {device} ({platform}; hosts: {hosts}), with JAX {jax} and jaxlib "
        "{jaxlib}."
    ).format(**found["hardware"])
    yield (
        "The timed model has {shapes} shapes, with {layers} layers and {parameters:,} random "
        "weights in {dtype}, at mesh.model={mesh_model}. Each chain has {new_tokens} tokens."
    ).format(**found["setup"])

    yield from ("", "## Targets", "")
    rows = []
    for row in found["targets"]:
        measured, target = (_formatted(row[key], row["target"]) for key in ("measured", "target"))
        rows.append((row["name"], measured, target, row["verdict"]))
    yield from _table(("metric", "measured", "target", "verdict"), rows)
    yield from ("", "Speed is per device. The roofline and MFU use the rates measured in this run.")
    if found["targets_exemption"]:
        yield found["targets_exemption"]

    yield from ("", "## Checks", "")
    rows = [(c["name"], c["status"], f"{c['seconds']:.0f}", c["detail"]) for c in checks]
    yield from _table(("check", "status", "seconds", "finding"), rows)

    trials = [trial for check in checks for trial in check["figures"].get("trials", ())]
    sections = {"Kernels": trials, "Kernels in the timings": found["kernel_choices"]}
    for title, kernels in sections.items():
        if kernels:
            yield from ("", f"## {title}", "")
            rows = [(k["kernel"], k["status"], _yes_no(k["used"]), k["reason"]) for k in kernels]
            yield from _table(("kernel", "status", "used", "reason"), rows)


def _outcome(checks: Sequence[Metrics]) -> str:
    sentences = [
        f"**{status.title()}: {', '.join(names)}.**"
        for status in ("failed", "unfinished")
        if (names := [check["name"] for check in checks if check["status"] == status])
    ]
    return " ".join(sentences) or "No check failed."


def _yes_no(flag: bool) -> str:
    return "yes" if flag else "no"


def _formatted(value: Any, target: Any) -> str:
    """Formats a value in the unit of its target: yes or no, a percentage, or a multiple."""
    if value is None:
        return "-"
    if isinstance(target, bool):
        return _yes_no(value)
    return f"{value:.1%}" if target < 1 else f"{value:.2f}×"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yields a Markdown table. All but the last column are padded, to read well in a terminal."""
    cells = [[" ".join(x.split()).replace("|", "\\|") for x in row] for row in (header, *rows)]
    widths = [*(max(map(len, column)) for column in zip(*cells, strict=True))][:-1]
    cells.insert(1, ["-" * width for width in (*widths, len(header[-1]))])
    for *first, last in cells:
        yield f"| {' | '.join(map(str.ljust, first, widths))} | {last} |"
