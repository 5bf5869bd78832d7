"""Reads the published benchmarks from their authors' files or hub datasets."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from semicot_jax.data.equations import chain_from_equation
from semicot_jax.data.formats import files
from semicot_jax.data.formats.columns import lookup, resolve
from semicot_jax.data.formats.questions import to_question
from semicot_jax.data.formats.sources import read_rows
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Question


@dataclasses.dataclass(frozen=True)
class _Benchmark:
    answer_type: AnswerType
    home: str  # where the files can be downloaded
    files: Mapping[str, str]  # each split's file; the last of several is the test set
    hub: str = ""  # the authors' dataset on the Hugging Face hub, if there is one


_ZERO_SHOT_COT = "https://github.com/kojima-takeshi188/zero_shot_cot (under dataset/)"
_BENCHMARKS = {
    "gsm8k": _Benchmark(
        "number",
        "https://github.com/openai/grade-school-math (under grade_school_math/data/)",
        {"train": "train.jsonl", "test": "test.jsonl"},
        "openai/gsm8k:main",
    ),
    "svamp": _Benchmark("number", _ZERO_SHOT_COT, {"svamp": "SVAMP.json"}),
    "multiarith": _Benchmark("number", _ZERO_SHOT_COT, {"multiarith": "MultiArith.json"}),
    "aqua": _Benchmark(
        "choice",
        "https://github.com/google-deepmind/AQuA",
        {"train": "train.json", "validation": "dev.json", "test": "test.json"},
        "deepmind/aqua_rat:raw",
    ),
    "addsub": _Benchmark("number", _ZERO_SHOT_COT, {"addsub": "AddSub.json"}),
    "singleeq": _Benchmark("number", _ZERO_SHOT_COT, {"singleeq": "questions.json"}),
    # Its test set has no public answers, so papers report on the development set.
    "commonsenseqa": _Benchmark(
        "choice",
        "https://www.tau-nlp.org/commonsenseqa",
        {"train": "train_rand_split.jsonl", "validation": "dev_rand_split.jsonl"},
        "tau/commonsense_qa",
    ),
    "strategyqa": _Benchmark("yes_no", _ZERO_SHOT_COT, {"strategyqa": "task.json"}),
}

ANSWER_TYPES: dict[str, AnswerType] = {name: b.answer_type for name, b in _BENCHMARKS.items()}

# AQuA's rationales were crowdsourced, and close with the letter in dozens of wordings.
_LEAD = r"(?:\b(?:so|hence|thus|therefore|the|correct|right|final|our|my)\b[ ,]*){0,4}"
_NOUN = r"\b(?:answer|ans|option|choice)"
_LINK = rf"(?:[ \t:=.,(\[-]|is|will be|should be|must be|{_NOUN}){{0,12}}"
_LETTER = r"(?-i:[A-E])\b"
_CLOSING = re.compile(
    rf"{_LEAD}{_NOUN}{_LINK}{_LETTER}[^\n=]{{0,25}}\Z"
    rf"|{_LEAD}\(?\b{_LETTER}\)? is {_LEAD}(?:correct|{_NOUN})\.?\Z"
    rf"|^{_LEAD}(?:{_NOUN}{_LINK}|\(?[A-E]\)?\.?)\Z",
    re.IGNORECASE | re.MULTILINE,
)


def read_benchmark(name: str, path: str) -> tuple[list[Question], list[Question] | None]:
    """Returns a benchmark's other questions and its test set, which is None if it has one file.

    Args:
        name: A key of `ANSWER_TYPES`.
        path: A folder of the published files, or "" for the authors' dataset on the hub.
    """
    if name not in _BENCHMARKS:
        raise UserError(f"There is no benchmark {name!r}. Use one of {', '.join(_BENCHMARKS)}.")
    parts = [
        [_question(name, split, row) for row in read_rows(source)]
        for split, source in _sources(name, path).items()
    ]
    if len(parts) == 1:
        return parts[0], None
    return [question for part in parts[:-1] for question in part], parts[-1]


def _sources(name: str, path: str) -> dict[str, str]:
    """Returns the file or hub dataset of each split that is available."""
    benchmark = _BENCHMARKS[name]
    if not path and benchmark.hub:
        return {split: f"hf:{benchmark.hub}@{split}" for split in benchmark.files}
    paths = {split: files.to_path(path) / file for split, file in benchmark.files.items()}
    found = {split: str(file) for split, file in paths.items() if path and file.exists()}
    # The training files of these two are large, and the job can do without them.
    optional = {"train"} if name in ("aqua", "commonsenseqa") else set()
    if lacking := [paths[split].name for split in paths if split not in {*found, *optional}]:
        raise UserError(
            f"{name} needs {' and '.join(lacking)}{f', not found in {path}' if path else ''}. "
            f"Download from {benchmark.home}, and name the folder with --config.data.path=FOLDER."
        )
    return found


def _question(name: str, split: str, row: files.Row) -> Question:
    try:
        values = _fields(name, row.values) | {"id": f"{split}-{row.number}"}
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{row.origin}: not in the published form of {name} ({error!r}). "
            f"Download the file again from {_BENCHMARKS[name].home}."
        ) from error
    return to_question(row._replace(values=values), resolve({}))


def _fields(name: str, row: Mapping[str, Any]) -> dict[str, Any]:
    """Maps a row in a benchmark's published form to the fields of a question."""
    match name:
        case "gsm8k":
            return {"question": row["question"], "answer": row["answer"]}
        case "svamp":
            text = f"{row['Body'].strip()} {row['Question'].strip()}"
            chain = chain_from_equation(row.get("Equation", ""), str(row["Answer"]))
            return {"question": text, "answer": row["Answer"], "chain": chain}
        case "aqua":
            return {
                "question": row["question"],
                "choices": row["options"],
                "answer": row["correct"],
                "chain": _without_closing(row["rationale"]),
            }
        case "commonsenseqa":  # the files nest under "question" what the hub keeps beside it
            return {
                "question": lookup(row, "question.stem") or row["question"],
                "choices": lookup(row, "question.choices") or row["choices"],
                "answer": row["answerKey"],
            }
        case "strategyqa":  # "Yes. The facts that show it."
            answer, _, facts = row["target"].partition(".")
            return {"question": row["input"], "answer": answer, "chain": facts}
        case _:
            equations, solutions = row.get("lEquations", ()), row["lSolutions"]
            chain = chain_from_equation("".join(equations), "".join(map(str, solutions)))
            return {"question": row["sQuestion"], "answer": solutions, "chain": chain}


def _without_closing(rationale: str) -> str:
    """Removes the closing words in which an AQuA rationale names its answer's letter."""
    rationale = rationale.strip()
    while closing := _CLOSING.search(rationale, max(0, len(rationale) - 120)):
        rationale = rationale[: closing.start()].rstrip(" \t\n,=>-")
    return rationale
