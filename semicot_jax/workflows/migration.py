"""Derives the pins of a workdir from before version 0.6.0, which has none, from its other files.

Such a workdir is known by a `config.json` without `code`. The migration only adds files, so it can
be repeated, and the earlier release can still open the workdir.
"""

import dataclasses
import inspect
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from semicot_jax.answers import prompts
from semicot_jax.consensus.stopping import entropy_bounds
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.evaluation.decision_files import example_from_row
from semicot_jax.evaluation.pinned_demonstrations import as_pin
from semicot_jax.generation.generator import POOL, Generator
from semicot_jax.labeling.demonstrations import Candidate
from semicot_jax.labeling.rationales import as_pairs
from semicot_jax.methods.method import Method
from semicot_jax.records import Question
from semicot_jax.runtime import hosts
from semicot_jax.workdir.chain_store import read_key
from semicot_jax.workdir.pins import FEW_SHOT, SEMICOT_DEMOS, Pins
from semicot_jax.workdir.workdir import Workdir


def migrate(
    pins: Pins, teacher: Generator, labeled: Sequence[Question], methods: Sequence[Method]
) -> None:
    """Pins what the last run in a job's workdir made. All hosts must call it.

    Args:
        pins: The pins of the run that is starting.
        teacher: Its teacher.
        labeled: Its labeled questions.
        methods: The methods that it trains by.
    """
    if hosts.is_leader() and (last := _unpinned_run(pins.workdir)):
        # A run that was killed before its pool was done recorded only its settings.
        started = Pins(last.workdir, {**pins.run, "code": None, **last.run})
        if pins.has_inputs(FEW_SHOT, started.inputs(FEW_SHOT)):
            _pin_prompt_of_pool(started, teacher, labeled)
        pin_labeled_demonstrations(last.workdir)
        if results := last.workdir.read_json("results.json"):
            _pin_added_demonstrations(last, results)
        _pin_students(last, results, methods)
    hosts.barrier("migrated")


def pin_labeled_demonstrations(workdir: Workdir) -> None:
    """Pins the labeled examples in the prompt of a finished job.

    A sweep does so for all its trials first, so that a new trial finds their pool.
    """
    needed = "results.json", "demonstrations.jsonl", "selected.jsonl"
    if (last := _unpinned_run(workdir)) and all((workdir.path / n).exists() for n in needed):
        kept = {row["question"] for row in workdir.read_rows("selected.jsonl")}
        shown = map(example_from_row, workdir.read_rows("demonstrations.jsonl"))
        last.pin(FEW_SHOT, as_pairs([example for example in shown if example.text not in kept]))


def _unpinned_run(workdir: Workdir) -> Pins | None:
    run = workdir.read_json("config.json")
    is_unpinned = run and "code" not in run and run["config"]["workflow"] == "job"
    return Pins(workdir, run) if is_unpinned else None


def _pin_prompt_of_pool(started: Pins, teacher: Generator, labeled: Sequence[Question]) -> None:
    """Pins the labeled examples in the prompt of the pool's cache key. A killed job has it too."""
    cache, settings = started.workdir.cache, teacher.settings
    own = {prompts.question_text(question).strip(): question for question in labeled}
    pattern = f"{POOL}-*/recipe.json" if started.workdir.shared_cache else "recipe.json"
    found = []
    for path in (cache / "chains").glob(pattern):
        if not (key := read_key(path)):  # reading the pool will say how to recover
            continue
        pairs = _demonstrations_in(key["prompt"], teacher)
        if len(pairs) > settings.demonstrations.num_labeled or not all(
            text in own and chain.startswith((own[text].chain or "").strip())
            for text, chain in pairs
        ):
            continue
        shown = [dataclasses.replace(own[text], chain=chain) for text, chain in pairs]
        # Every labeled question with a chain of its own, up to the last one shown, is shown.
        full = len(shown) == settings.demonstrations.num_labeled
        ids = [example.id for example in shown]
        end = max((at for at, q in enumerate(labeled, 1) if q.id in ids), default=0)
        due = [q for q in labeled[: end if full else None] if q.chain or q.id in ids]
        if [q.id for q in due] == ids and teacher.with_demonstrations(shown).pool_key() == key:
            found.append(shown)
    if found:
        started.pin(FEW_SHOT, as_pairs(max(found, key=len)))


def _demonstrations_in(prompt: str, teacher: Generator) -> list[tuple[str, str]]:
    """Splits a rendered prompt into questions and chains, at what the template puts around them."""
    marks = [Question(0, "\0", chain="\0")] * 2
    head, to_chain, to_question, _, tail = teacher.with_demonstrations(marks).template().split("\0")
    if not prompt.endswith(tail):
        return []
    examples = prompt.removeprefix(head).removesuffix(tail).split(to_question)
    return [(text.strip(), chain) for text, _, chain in (e.partition(to_chain) for e in examples)]


def _pin_added_demonstrations(last: Pins, results: dict[str, Any]) -> None:
    """Pins the kept chains in the prompt of `semicot_demos`, by choosing among them again."""
    if (metrics := results.get("demonstrations")) and (candidates := list(_candidates(last))):
        config = last.run["config"]
        count = config["demonstrations"]["num_pseudo"]
        last.pin(SEMICOT_DEMOS, as_pin(metrics, candidates, count, config["seed"]))


def _candidates(last: Pins) -> Iterator[Candidate]:
    """Yields each accepted question of `selected.jsonl` with its best chain."""
    lowest, abstain = {}, last.run["config"]["gate"]["audit"] == "before_vote"
    for row in last.workdir.read_rows("decisions.jsonl"):
        if (stop := row.get("early_stop")) and stop["rule"] == "lossless" and row["accepted"]:
            votes = [
                -1
                if answer is None or (abstain and sound is False)
                else row["answers"].index(answer)
                for answer, sound in zip(row["answers"], row["arithmetic_ok"], strict=True)
            ]
            lowest[str(row["id"])] = entropy_bounds(votes, stop["undrawn"]).lowest
    before = None
    for row in last.workdir.read_rows("selected.jsonl"):
        if (row["id"], row["question"]) != before:
            yield Candidate(lowest.get(row["id"], row["entropy"]), example_from_row(row))
        before = row["id"], row["question"]


def _pin_students(last: Pins, results: dict[str, Any] | None, methods: Sequence[Method]) -> None:
    """Pins each finished student that `config.json` is known to describe.

    A student's checkpoints are those whose history ends with the last row of its metrics file.
    """
    workdir, train = last.workdir, last.run["config"]["train"]
    finished = results and results["train"]
    reported = {train["method"]: finished, **finished["controls"]} if finished else {}
    for name in dict.fromkeys([train["method"], *train["controls"]]):
        if not (history := workdir.read_rows(f"metrics/{name}.jsonl")):
            continue
        # Without results, the metrics may be those of a run before the one that wrote the config.
        is_newer = int(history[-1]["time"]) > (workdir.path / "config.json").stat().mtime
        if name not in reported and not is_newer:
            continue
        for folder in (workdir.cache / "checkpoints").glob(f"{name}-*"):
            progress = _progress(folder / str(history[-1]["step"]))
            is_its_own = progress.get("history", [])[-1:] == history[-1:]
            if is_its_own and (progress["step"] == train["steps"] or progress["collapsed"]):
                student = {
                    "checkpoints": folder.name,
                    "labeled": reported.get(name, {}).get("labeled"),
                    "user_code": _user_code(name, methods, history[0]["time"]),
                }
                last.pin(name, student)


def _user_code(name: str, methods: Sequence[Method], trained_at: float) -> str:
    """Returns the hash of the user's code that a student was trained with, if that is known.

    It is known if no module was saved since. Otherwise the result matches no user's code.
    """
    for method in (each for each in methods if each.name == name):
        parts = (part for part in dataclasses.astuple(method.config) if ":" in str(part))
        paths = (inspect.getfile(sys.modules[part.partition(":")[0]]) for part in parts)
        if all(os.path.getmtime(path) < trained_at for path in paths):
            return fingerprint(method.user_code())
    return fingerprint([])


def _progress(checkpoint: epath.Path) -> dict[str, Any]:
    """Returns what a checkpoint holds beside its arrays, or nothing if it is missing or damaged."""
    try:
        return json.loads((checkpoint / "progress/metadata").read_text())
    except (OSError, ValueError):
        return {}
