"""The Python API: gate chains that you have, sample chains from a model, or run a config."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from semicot_jax import config
from semicot_jax.answers import TASKS, Task
from semicot_jax.consensus.answer_type import checking_answer_type
from semicot_jax.consensus.calibration import calibrate_imported
from semicot_jax.consensus.decision import Decision, decide
from semicot_jax.data.formats import chains_file, files, in_memory, joining, sources
from semicot_jax.data.formats.columns import resolve
from semicot_jax.data.formats.questions import parse_rows
from semicot_jax.data.greedy_copies import stored_greedily
from semicot_jax.data.imported import ImportedChains, check_calibration
from semicot_jax.evaluation.decision_files import selected_rows
from semicot_jax.evaluation.gate_metrics import GateMetrics
from semicot_jax.records import AnswerType, Question, Sampled
from semicot_jax.report import summary
from semicot_jax.runtime import compilation_cache, heartbeat, pipes
from semicot_jax.runtime.platforms import matmul_precision
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings

Lines = str | os.PathLike[str] | Iterable[Any]  # a file, dicts, a table or `Sampled`
Questions = Iterable[str | Mapping[str, Any] | Question]


@dataclasses.dataclass(frozen=True)
class Selection:
    """The result of `gate`.

    Attributes:
        decisions: The decision on each question, in the order of the input.
        figures: The gate's metrics, as in the `gate` entry of `results.json`.
    """

    decisions: list[Decision]
    figures: dict[str, Any]

    @property
    def kept(self) -> list[dict[str, Any]]:
        """The kept chains of the accepted questions, as the rows of `selected.jsonl`."""
        return [row for decision in self.decisions for row in selected_rows(decision)]


def gate(
    chains: Lines,
    answer_type: AnswerType = "number",
    *,
    calibration: Lines | None = None,
    questions: Lines | None = None,
    columns: Mapping[str, str] = {},
    encoding: str = "utf-8",
    **gate: Any,
) -> Selection:
    """Accepts the questions whose chains agree. It loads no model and writes nothing.

    Args:
        chains: A chains file, its lines as dicts or as a table, or what `Model.sample` returned.
        answer_type: How answers are read: "number", "choice", "yes_no", "math" or "text".
        calibration: Chains in the same forms, with gold answers, to certify the threshold on.
        questions: Questions that supply, by id, the text or gold answer that `chains` lacks.
        columns: Your name for each field that you name differently, as in `{"question": "q"}`.
        encoding: The encoding of the text files among these, such as "cp1252".
        **gate: Fields of the config's `gate`, such as `max_entropy=0.3`.

    Returns:
        The decision on each question, the kept chains and the gate's metrics.

    Raises:
        UserError: An argument or a line is not valid. The message says which, and what to do.

    Example:
        >>> lines = [{"question": "What is 6 times 7?", "chains": ["It is 42.", "6 * 7 = 42."]}]
        >>> gate(lines).decisions[0].majority
        '42'
    """
    data = {"answer_type": answer_type, "encoding": encoding}
    settings = _settings({"workflow": "select"}, data=data, gate=gate)
    task, by_id = TASKS[answer_type], None
    if questions is not None:
        by_id = joining.by_id(_rows(questions, "questions", columns, encoding), columns)

    def read(lines: Lines, name: str) -> list[Sampled]:
        rows = _rows(lines, name, columns, encoding)
        found = list(chains_file.parse_lines(lambda: rows, columns, by_id))
        greedy = stored_greedily(os.fspath(lines)) if isinstance(lines, str | os.PathLike) else None
        return list(ImportedChains(lambda: found, task, greedy))

    pool = read(chains, "chains")
    labeled = [] if calibration is None else read(calibration, "calibration")
    lines = check_calibration(labeled, task, settings.gate)
    calibrated = calibrate_imported(settings.gate, task, lines, pool)
    metrics = GateMetrics(calibrated, [each.question for each in lines.values()])
    decisions = checking_answer_type(decide(pool, task, calibrated.gate))
    selection = Selection([*map(metrics.add, decisions)], metrics.result())
    for note in summary.greedy_copies(selection.figures):
        say(note)
    return selection


class Model:
    """A model whose weights stay on this host's devices for as long as the object lives.

    Args:
        name: The model's name on the Hugging Face hub, or its folder.
        fields: Config fields by dotted name, such as `{"mesh.model": 2}`.

    Example:
        model = Model("HuggingFaceTB/SmolLM2-135M-Instruct")
        sampled = model.sample(["Bo has 4 hats and buys 5. How many?"], num_chains=4)
    """

    def __init__(self, name: str | os.PathLike[str], fields: Mapping[str, Any] = {}) -> None:
        from semicot_jax.generation.generator import load_teacher  # `gate` needs no model library

        settings = _settings({"model.name": name, "train.steps": 0, **fields})
        compilation_cache.configure(settings.compilation_cache)
        self._teacher = load_teacher(settings, TASKS[settings.data.answer_type], None)
        self._sampler = self._teacher.backend.sampler

    def sample(
        self,
        questions: Questions,
        demonstrations: Questions = (),
        answer_type: AnswerType = "number",
        seed: int = 0,
        **sampling: Any,
    ) -> list[Sampled]:
        """Samples K chains for each question. The same arguments give the same chains.

        Args:
            questions: Texts, or dicts with a `question` and perhaps `choices`, `id` and `answer`.
            demonstrations: Such dicts with a `chain` and an `answer`, to show in the prompt.
            answer_type: How answers are read: "number", "choice", "yes_no", "math" or "text".
            seed: The random seed.
            **sampling: Fields of the config's `sampling`, such as `num_chains=16`.

        Returns:
            Each question with its chains, in the order of `questions`. `gate` takes this list.
        """
        from semicot_jax.generation.generator import Generator, with_own_ids

        changes = {"data.answer_type": answer_type, "seed": seed}
        settings = _settings(changes, self._teacher.settings, sampling=sampling)
        task = TASKS[answer_type]
        asked, examples = _questions(questions, task), _questions(demonstrations, task)
        shown = tuple(task.with_answer_line(each.require_worked()) for each in examples)
        request = Generator(settings, task, self._teacher.backend, shown).request()
        blind = [question.without_gold() for question in with_own_ids(asked)]
        mark = functools.partial(dataclasses.replace, greedy=settings.sampling.greedy)
        with matmul_precision(settings.model):
            found = self._sampler.sample(request, blind)
            chains = {each.question.id: tuple(map(mark, each.chains)) for each in found}
        return [Sampled(q, chains[known.id]) for q, known in zip(asked, blind, strict=True)]


def run(
    config_name: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    fields: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """Runs a config as the command line does. Calling it again resumes the run.

    Args:
        config_name: A config file or the name of a shipped config, optionally followed by `:ARG`.
        workdir: The folder that the run writes to.
        fields: Changes to the config by dotted name, such as `{"train.steps": 0}`.

    Returns:
        The contents of `results.json`.

    Example:
        results = run("quickstart", "runs/quickstart", {"train.steps": 0})
    """
    from semicot_jax.workflows import run as runner

    name, folder = os.fspath(config_name), os.fspath(workdir)
    with pipes.may_close(), heartbeat.running():
        loaded = runner.with_stored_defaults(name, fields, folder) or config.load(name, fields)
        return runner.run(loaded, folder)


def _settings(
    fields: Mapping[str, Any], base: Settings | None = None, **sections: Mapping[str, Any]
) -> Settings:
    named = {f"{s}.{name}": value for s, each in sections.items() for name, value in each.items()}
    return config.changed(base or Settings(), {**fields, **named})


def _rows(lines: Lines, name: str, columns: Mapping[str, str], encoding: str) -> list[files.Row]:
    if isinstance(lines, str | os.PathLike):
        return list(sources.file_rows(os.fspath(lines), resolve(columns)["question"], encoding))
    return in_memory.rows(lines, name)


def _questions(asked: Questions, task: Task) -> list[Question]:
    rows = in_memory.rows([asked] if isinstance(asked, str) else asked, "questions", texts=True)
    found = [question for question, _ in parse_rows(lambda: rows, resolve({}))]
    for question in found:
        task.check(question)
    return found
