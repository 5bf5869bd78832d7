"""Makes the package act as a later release, whose reader decides otherwise."""

import dataclasses
import json

from semicot_jax.answers import TASKS
from semicot_jax.workdir import workdir
from tests.outputs import rows


def without_chains(job, folder):
    """Fields for labeled questions whose chains the teacher writes."""
    bare = [
        {"question": row["question"], "answer": "3"} for row in rows(job.defaults["data.labeled"])
    ]
    (folder / "bare.jsonl").write_text("\n".join(map(json.dumps, bare)))
    return {"data.labeled": folder / "bare.jsonl", "demonstrations.instruct": False}


def upgrade(monkeypatch, unreadable=lambda question: False):
    """The reader now takes 4 for 3, and finds no answer for the `unreadable` questions."""
    task = TASKS["number"]

    def read_answer(chain, question):
        answer = task.read_answer(chain, question)
        return None if unreadable(question) else {"4": "3"}.get(answer, answer)

    monkeypatch.setitem(TASKS, "number", dataclasses.replace(task, read_answer=read_answer))
    monkeypatch.setattr(workdir, "code_fingerprint", lambda: "a later release")


def first_shown(folder):
    """A test of whether a question is the first labeled example in a finished job's prompt."""
    kept = {row["question"] for row in rows(folder / "selected.jsonl")}
    shown = [row["question"] for row in rows(folder / "demonstrations.jsonl")]
    first = next(text for text in shown if text not in kept)
    return lambda question: question.text == first
