"""Reads what a run wrote."""

import json


def rows(*paths):
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


def chains(workdir, pattern="*.jsonl"):
    """(id, texts) of every stored line, so that a doubled question shows."""
    lines = [row for shard in (workdir / "chains").glob(pattern) for row in rows(shard)]
    return sorted((row["id"], row["chains"]) for row in lines)


def losses(workdir, arm="semicot"):
    return [row["loss"] for row in rows(workdir / "metrics" / f"{arm}.jsonl")]
