"""Runs `select` on lines given in the test."""

import json

from semicot_jax.main import main


def select(tmp_path, lines, *overrides):
    if isinstance(lines, list):
        lines = write(tmp_path / "in.jsonl", lines)
    fields = [f"data.chains={lines}", "compilation_cache=", *overrides]
    return main(["--config=select", f"--workdir={tmp_path}", *(f"--config.{f}" for f in fields)])


def line(*answers, **others):
    return {"question": "How many?", "chains": [f"The answer is {a}." for a in answers], **others}


def write(path, lines):
    path.write_text("\n".join(map(json.dumps, lines)))
    return path
