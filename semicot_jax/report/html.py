"""`report.html`: one file that loads nothing, and in which all text stays text."""

import base64
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from semicot_jax.report import charts, summary, sweep_tables, tables, verdicts
from semicot_jax.report.verdicts import Figures
from semicot_jax.workdir.workdir import Workdir


class Run(NamedTuple):
    results: Figures
    config: Figures
    samples: Sequence[Figures]
    histories: Mapping[str, Sequence[Figures]]  # by student

    @classmethod
    def read(cls, workdir: Workdir, results: Figures) -> "Run":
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
    return _render("run.html", run=run)


def of_sweep(results: Figures, detail: Run | None) -> str:
    """`detail` is the first finished trial."""
    named = [(sweep_tables.label(point), point) for point in results["sweep"]["points"]]
    return _render(
        "sweep.html",
        results=results,
        run=detail,
        judged=[(name, point) for name, point in named if point["precision"] is not None],
        tested={name: point["arms"][point["main"]] for name, point in named if point["main"]},
    )


def _render(page: str, **values: Any) -> str:
    templates = _templates()
    # The page may run its own script, and no other.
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
        charts=charts, summary=summary, sweep_tables=sweep_tables, verdicts=verdicts
    )
    templates.filters.update(percent=tables.percent, interval=tables.interval)
    return templates
