"""A sweep's table, links and figures, on sweeps of `select`, which need no model."""

import csv
import re
import urllib.parse
from xml.etree import ElementTree

import pytest
from scipy import stats

from semicot_jax.evaluation.sweep_results import TrialResult, cost_alone, pool
from semicot_jax.report import html, sweep_tables
from tests.outputs import results
from tests.report.stages import stage_results
from tests.selecting import line, select

GRID = "sweep.grid.data.first_chains=2,3"
CUT = {"finish_reasons": ["stop", "stop", "length"]}
LINES = [line(1, 1, 1, answer=1), line(1, 1, 2, answer=1, **CUT), line(2, 2, 2, answer=1)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    assert select(folder, LINES, GRID) == 0
    return folder


def wilson(count, total):
    ends = stats.binomtest(count, total).proportion_ci(method="wilson")
    return f"{count / total:.1%} ({100 * ends.low:.1f}–{100 * ends.high:.1f})"


def test_the_table_has_intervals_counts_and_costs_and_explains_each_column(folder):
    text, report = ((folder / name).read_text() for name in ("sweep.md", "report.html"))
    header, _, _, last = (row[2:-2].split(" | ") for row in text.splitlines()[:4])
    assert dict(zip(header, last, strict=True)) == {
        "data.first_chains": "3",
        "seeds": "1/1",
        "coverage": wilson(2, 3),
        "pool n": "3",
        "precision": wilson(1, 2),
        "precision n": "2",
        "cut": "11.1%",
        "chains": "9",
        "reports": "[seed 0](trials/data.first_chains=3,seed=0/report.html)",
    }
    for name in header[1:]:
        assert f"\n- **{name}**: " in text
        assert f"<dt>{name}</dt>" in report
    rows = list(csv.DictReader((folder / "sweep.csv").read_text().splitlines()))
    assert [(float(r["cost_chains"]), r["precision_n"]) for r in rows] == [(6, "3"), (9, "2")]


def test_every_link_leads_to_a_file(folder):
    links = re.findall(r'href="(.*?)"', (folder / "report.html").read_text())
    links += re.findall(r"\]\((.*?)\)", (folder / "sweep.md").read_text())
    assert len(set(links)) == 3
    assert all((folder / urllib.parse.unquote(link)).is_file() for link in links)
    odd = sweep_tables.links({"finished_seeds": {"a b)#?%": 1}})
    assert odd == [("seed 1", "trials/a%20b%29%23%3F%25/report.html")]


def test_a_figure_is_a_whole_svg_document_in_which_text_stays_text(folder):
    sweep = results(folder)["sweep"]
    sweep["points"][0]["values"] = {"task.system": "</svg>&\x01"}
    (document,) = html.figure_files(sweep).values()
    root = ElementTree.fromstring(document)
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert "1: system=</svg>&\\x01" in root.itertext()
    assert "var(" not in document  # the page's colors are not there


def test_a_stale_figure_is_removed_and_an_unfinished_trial_has_no_link(tmp_path):
    assert select(tmp_path, LINES, GRID) == 0
    (tmp_path / "figures/mine.svg").touch()
    assert (tmp_path / "figures/precision_coverage.svg").exists()
    assert select(tmp_path, [line(1, 1, 1)], GRID, "sweep.index=0") == 0
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {"coverage.svg", "mine.svg"}
    assert (tmp_path / "sweep.md").read_text().count("report.html") == 1


def test_a_sweep_leads_with_a_collapse(tmp_path, capsys):
    lines = [line("yes", "yes", "yes", answer=gold) for gold in ["yes", "no"] * 15]
    assert select(tmp_path, lines, GRID, "data.answer_type=yes_no") == 0
    lead = "In 2 of 2 finished trials the pseudo-labels have collapsed"
    assert capsys.readouterr().out.lstrip().startswith(lead)
    assert f"<h1>{lead}" in (tmp_path / "report.html").read_text()


def test_a_sweep_of_trials_without_a_gate_is_reported(tmp_path):
    found = stage_results(tmp_path)["job"] | {"gate": None}
    found["train"] = found["train"] | {"precision": None}
    found["cost"]["alone"] = cost_alone(found, {"chains": 80, "tokens": 1234})
    answers = [{"arm": "semicot", "fingerprint": n, "correct": n < 30} for n in range(40)]
    sweep = pool([TrialResult("a", {"gate.target_precision": 0.9}, 0, found, None, answers)])
    row = f"| 0.9 | 1/1 | {wilson(30, 40)} | 40 | 0.0% | 0/1 | 50.0% | 80 | 1,234 | 4 |"
    assert row in sweep_tables.markdown(sweep, ())
    assert list(html.figure_files(sweep)) == ["figures/accuracy.svg"]
    detail = html.Run(results=found, config={}, samples=[], histories={})
    assert "student scores 75.0%" in html.of_sweep({"sweep": sweep, "cost": {}}, detail)
