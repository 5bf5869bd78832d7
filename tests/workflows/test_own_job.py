"""A whole job with a user's verifier: what it vetoes, what it sees, and what an edit reruns."""

import json

import pytest

import semicot_jax
from semicot_jax import Task, UserError
from tests.outputs import rows


def chains(workdir, folder="."):
    """The stored lines, whose log-probabilities differ by prompt even if their texts do not."""
    return sorted(map(json.dumps, rows(*(workdir / "chains").glob(f"{folder}/*.jsonl"))))


def refusing(number, seen):
    def verify(text, question, answer):
        seen.append(repr((text, question)))
        return answer != number

    return Task("number", verify=verify)


def test_an_edit_that_changes_the_prompt_sets_the_pool_aside(job, tmp_path, capsys):
    own, bare, *_ = rows(job.defaults["data.labeled"])
    (path := tmp_path / "labeled.jsonl").write_text(
        f"{json.dumps(own)}\n{json.dumps(bare | {'chain': None})}"
    )
    fields = job.defaults | {"data.labeled": path, "data.num_validation": 0, "gate.max_entropy": 1}
    fields |= {"data.num_unlabeled": 2, "data.num_test": 2}
    workdir = tmp_path / "run"

    def run(number, shown=2):
        seen, changes = [], {"demonstrations.num_labeled": shown}
        results = semicot_jax.run("custom", workdir, fields | changes, task=refusing(number, seen))
        assert seen
        assert all("answer=None, chain=None" in each and "Hint" not in each for each in seen)
        for name in ("selected", "decisions", "predictions"):
            assert number not in [row["answer"] for row in rows(workdir / f"{name}.jsonl")]
        return results, len(rows(workdir / "demonstrations.jsonl")), chains(workdir)

    _, shown, first = run("4")
    assert shown == 2
    results, shown, second = run("3")  # it vetoes the chain that the teacher wrote for the prompt
    assert shown == 1
    arm, printed = results["arms"]["few_shot"], capsys.readouterr()
    assert (arm["vetoed"], arm["unreadable"]) == (1, 0)
    assert "edit has changed the teacher's prompt" in printed.err
    assert chains(workdir, "earlier-*") == first != second
    *_, third = run("4")
    assert (third, chains(workdir, "earlier-*")) == (first, second)
    assert "Sampled no tokens" in capsys.readouterr().out
    with pytest.raises(UserError, match="sampled with another prompt"):
        run("4", shown=1)
    assert chains(workdir) == first
