"""Runs docs/tutorial.md with its real model, and compares the output with what the page shows."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.outputs import rows
from tests.test_docs import ROOT, commands

PAGE = (ROOT / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.S | re.M)


def without_figures(text):
    """Another CPU may round differently, and then sample another token now and then."""
    return re.sub(r" +", " ", re.sub(r"[+-]?\d[\d.,]*", "#", text))


def test_the_page_quotes_its_files():
    quoted = dict(BLOCKS)
    assert quoted["py"] in (ROOT / "docs/tickets/config.py").read_text()
    labeled = (ROOT / "docs/tickets/labeled.csv").read_text().splitlines()
    assert set(quoted["csv"].splitlines()) <= set(labeled)


@pytest.mark.slow
def test_the_commands_print_what_the_page_shows(tmp_path):
    shutil.copytree(ROOT / "docs/tickets", tmp_path / "docs/tickets")
    users = {k: v for k, v in os.environ.items() if not k.startswith(("XLA_", "JAX_"))}
    users |= {"PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu"}
    for kind, block in BLOCKS:
        if kind == "bash":
            (arguments,) = commands(block)
            cache = f"--config.compilation_cache={tmp_path / 'cache'}"
            output = subprocess.check_output(
                [sys.executable, "-m", "semicot_jax.main", *arguments, cache],
                cwd=tmp_path,
                env=users,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=900,
            )
            print(output)
            shape = str if "--config.workflow=preview" in arguments else without_figures
        elif kind == "text":
            for excerpt in block.split("\n...\n"):
                assert shape(excerpt) in shape(output)

    def answers(workdir, arm):
        found = rows(tmp_path / "runs" / workdir / "predictions.jsonl")
        return [row["answer"] for row in found if row["arm"] == arm]

    assert answers("tickets_test", "zero_shot") == answers("tickets", "semicot") != []
    assert "The semicot student scores" in (tmp_path / "runs/tickets/report.html").read_text()
