"""Formats the `preview` entry of the results as text, which needs no colors."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.report import preview_budget
from semicot_jax.report.tables import table

_PROMPTS = {
    "labeled": "The teacher's prompt for a labeled question that has no chain",
    "hinted": "The teacher's prompt for such a question, if it has missed the answer",
    "pool": "The teacher's prompt for the pool",
    "few_shot": "The teacher's few-shot prompt",
    "zero_shot": "The teacher's zero-shot prompt",
    "student": "The student's prompt",
}
_USES = {
    "demonstrations": "Labeled questions that the teacher's prompt shows as demonstrations",
    "calibration": "Questions that calibrate the gate",
    "later_calibration": "Questions that calibrate the gate of later rounds, and are not learned",
    "strategy_validation": "Questions that choose the strategy of semicot_demos",
    "checkpoint_validation": "Questions that choose the student's best checkpoint",
}
_REORDERING = {*map(chr, (*range(0x202A, 0x202F), *range(0x2066, 0x206A)))}  # they reverse text
_MOST_CLASSES, _CELL = 40, 40


def preview_text(results: Mapping[str, Any]) -> str:
    """Returns the whole preview. Control characters in it are spelled out, as in `\\x1b`."""
    found = results["preview"]
    sections = {
        "Prompts": _prompts(found),
        "A training example": _example(found["training_example"]),
        "Gold answers": _gold(found["gold"]),
        "Splits": _splits(found["splits"], results["left_out"]),
        "Lengths": found["too_long"] or ["Every prompt and example that was checked fits."],
        "Warnings": found["warnings"],
        "Budget": preview_budget.lines(found["budget"]),
    }
    blocks = ([f"== {title} ==", *lines] for title, lines in sections.items())
    return "\n\n".join("\n".join(map(_visible, block)) for block in blocks if block[1:])


def _visible(line: str) -> str:
    def is_hidden(letter: str) -> bool:
        return unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") or letter in _REORDERING

    return "".join(ascii(letter)[1:-1] if is_hidden(letter) else letter for letter in line)


def _quoted(text: str, margin: str = "|") -> Iterator[str]:
    """Yields a text's lines behind a margin. After a final line break comes a bare margin."""
    return (f"{margin} {line}" if line else margin for line in text.split("\n"))


def _prompts(found: Mapping[str, Any]) -> Iterator[str]:
    prompts = found["prompts"]
    yield "Each is shown as its model gets it. A | begins every line."
    if found["trial"]:
        yield f"All but the budget describes the sweep's trial {found['trial']}."
    if found["stored_prompt"]:
        yield "The demonstrations are those that this workdir has already sampled with."
    for name in (name for name in _PROMPTS if name in prompts):
        prompt = prompts[name]
        yield ""
        yield f"{_PROMPTS[name]}, {prompt['tokens']:,} tokens ({prompt['question']}):"
        yield from _quoted(prompt["text"])
        if prompt["unwritten"]:
            yield (
                f"The teacher has yet to write the chains of {prompt['unwritten']} of these "
                f"{prompt['demonstrations']} demonstrations. Square brackets mark their places, "
                "and the real prompt has another length."
            )
    if cue := prompts.get("follow_up"):
        yield ""
        yield f"The follow-up to a chain that states no answer, {cue['tokens']:,} tokens:"
        yield from _quoted(cue["text"])


def _example(example: Mapping[str, Any] | None) -> Iterator[str]:
    if not example:
        return
    masked, learned = example["masked"], example["learned"]
    kind = "labeled" if example["is_labeled"] else "pseudo-labeled"
    yield f"A {kind} example ({example['question']})."
    yield f"The loss ignores the {masked['tokens']:,} tokens of its prompt:"
    yield from _quoted(masked["text"])
    yield f"It counts the {learned['tokens']:,} tokens that directly follow:"
    yield from _quoted(learned["text"], "+")
    if not example["is_written"]:
        yield "Square brackets mark the place of its chain, which is not known yet."


def _gold(gold: Mapping[str, Any]) -> Iterator[str]:
    if not (total := sum(gold["read"].values())):
        yield "No question has a gold answer."
        return
    some = "a sample of " if gold["is_sample"] else ""
    read = f"Read {some}{total:,} gold answers with the answer type {gold['answer_type']}."
    if gold["changed"]:
        forms = [form for form in gold["forms"] if form["written"] != form["read"]]
        rows = [[_cell(f["written"]), _cell(f["read"]), f"{f['count']:,}"] for f in forms]
        yield f"{read} It rewrote {gold['changed']:,} of them:"
        yield from table([["written", "read as", "count"], *rows])
        if more := gold["changed"] - sum(form["count"] for form in forms):
            yield f"The other {more:,} are not shown."
    else:
        yield f"{read} Each was read as it is written."
    if gold["classes"]:
        yield from ("", *_classes(gold["classes"]))
    if count := gold["contradicted"]:
        yield from ("", f"Labeled chains that end in another answer than the gold one: {count:,}.")
        for each in gold["contradictions"]:
            chain, answer = _cell(each["chain"]), _cell(each["gold"])
            yield f"  {each['question']}: the chain says {chain}, and the gold answer is {answer}."


def _classes(classes: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    columns = [*next(iter(classes.values()))]
    rows = [[_cell(name), *(f"{n:,}" for n in counts.values())] for name, counts in classes.items()]
    yield from table([["class", *columns], *rows[:_MOST_CLASSES]])
    if rows[_MOST_CLASSES:]:
        yield f"The results file has {len(rows) - _MOST_CLASSES:,} more classes."


def _cell(text: str) -> str:
    """Returns a text for a table. A long one keeps its end, where a worked solution answers."""
    shown = _visible(text[-_CELL:] if text == text.strip() else f'"{text}"'[-_CELL:])
    return f"...{shown}" if len(text) > _CELL else shown


def _splits(splits: Mapping[str, Any], left_out: Sequence[str]) -> Iterator[str]:
    sizes = splits["sizes"]
    yield from table([["split", "questions"], *([name, f"{n:,}"] for name, n in sizes.items())])
    yield from left_out
    yield from (f"{does}: {splits[use]:,}." for use, does in _USES.items() if splits[use])
    if count := splits["without_chain"]:
        yield (
            f"{count:,} of the {sizes['labeled']:,} labeled questions have no chain, so the "
            "teacher writes theirs first."
        )
    if splits["unwritten"]:
        yield (
            "If it gets a demonstration's answer wrong, another labeled question may take that "
            "place, which leaves one fewer to calibrate the gate."
        )
    yield splits["certificate"]
