"""Renders `report.html`, a single file that loads nothing and escapes all text from the data."""

import base64
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from semicot_jax.report import (
    charts,
    classes,
    headline,
    summary,
    sweep_columns,
    sweep_figures,
    sweep_tables,
    tables,
    verdicts,
)
from semicot_jax.report.verdicts import Metrics
from semicot_jax.workdir.workdir import Workdir


class Run(NamedTuple):
    """What the report shows of one run.

    Attributes:
        results: The contents of `results.json`.
        config: The run's config.
        samples: The rows of `samples.jsonl`.
        histories: The metrics of each training step, by the student's name.
    """

    results: Metrics
    config: Metrics
    samples: Sequence[Metrics]
    histories: Mapping[str, Sequence[Metrics]]

    @classmethod
    def read(cls, workdir: Workdir, results: Metrics) -> "Run":
        """Gathers what a run's report shows from its workdir."""
        train = results["train"]
        students = [train["method"], *train["controls"]] if train else []
        return cls(
            results=results,
            config=workdir.read_json("config.json")["config"],
            samples=workdir.read_rows("samples.jsonl"),
            histories={name: workdir.read_rows(f"metrics/{name}.jsonl") for name in students},
        )


def of_run(run: Run) -> str:
    """Returns the HTML report of a single run."""
    return _render("run.html", run=run)


def of_sweep(results: Metrics, detail: Run | None) -> str:
    """Returns the HTML report of a sweep. `detail` is its first finished trial, if any."""
    figures = sweep_figures.figures(results["sweep"])
    return _render("sweep.html", results=results, run=detail, figures=figures)


def figure_files(sweep: Metrics) -> dict[str, str]:
    """Returns each figure of a sweep as an SVG document, by the name of its file."""
    template = _templates().get_template("figure.svg")
    return {
        name: template.render(title=figure.title, chart=figure.chart)
        for name, figure in sweep_figures.figures(sweep).items()
    }


def _render(page: str, **values: Any) -> str:
    templates = _templates()
    # The page's content security policy allows only the script that has this hash.
    script = templates.get_template("search.js").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template(page).render(script_digest=digest, **values)


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        charts=charts,
        classes=classes,
        headline=headline,
        summary=summary,
        sweep_columns=sweep_columns,
        sweep_tables=sweep_tables,
        verdicts=verdicts,
    )
    templates.filters.update(
        percent=tables.percent, interval=tables.interval, printable=tables.printable
    )
    return templates
