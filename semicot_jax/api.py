"""The Python API: gate chains that you have, sample chains from a model, or run a config."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax import config
from semicot_jax.answers import TASKS, Task
from semicot_jax.answers import resolve as tasks
from semicot_jax.answers.readers.label import labels_of
from semicot_jax.consensus.answer_type import checking_answer_type
from semicot_jax.consensus.calibration import calibrate_imported
from semicot_jax.consensus.decision import Decision, decide
from semicot_jax.data.formats import chains_file, files, in_memory, joining, sources
from semicot_jax.data.formats.columns import resolve
from semicot_jax.data.formats.questions import parse_rows
from semicot_jax.data.greedy_copies import stored_greedily
from semicot_jax.data.imported import ImportedChains, check_calibration
from semicot_jax.errors import UserError
from semicot_jax.evaluation.decision_files import selected_rows
from semicot_jax.evaluation.gate_metrics import GateMetrics
from semicot_jax.model.defaults import Profiles, announce, may_switch_off, with_model_defaults
from semicot_jax.model.recorded_prompt import for_command, with_recorded_prompt
from semicot_jax.records import Question, Sampled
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
    answer_type: Task | str | None = None,
    *,
    task: Task | str | None = None,
    calibration: Lines | None = None,
    questions: Lines | None = None,
    columns: Mapping[str, str] = {},
    encoding: str = "utf-8",
    **fields: Any,
) -> Selection:
    """Accepts the questions whose chains agree. It loads no model and writes nothing.

    Args:
        chains: A chains file, its lines as dicts or as a table, or what `Model.sample` returned.
        answer_type: How answers are read. It is a built-in type such as "number" (the default) or
            "label", a `Task` of your own, or such a task's "MODULE:NAME".
        task: Another name for `answer_type`.
        calibration: Chains in the same forms, with gold answers, to certify the threshold on.
        questions: Questions that supply, by id, the text or gold answer that `chains` lacks.
        columns: Your name for each field that you name differently, as in `{"question": "q"}`.
        encoding: The encoding of the text files among these, such as "cp1252".
        **fields: Fields of the config's `gate` and `task`, such as `max_entropy=0.3` or
            `labels=["spam", "ham"]`. The labels default to the answers in `calibration`.

    Returns:
        The decision on each question, the kept chains and the gate's metrics.

    Raises:
        UserError: An argument or a line is not valid. The message says which, and what to do.

    Example:
        >>> lines = [{"question": "What is 6 times 7?", "chains": ["It is 42.", "6 * 7 = 42."]}]
        >>> gate(lines).decisions[0].majority
        '42'
    """
    by_id = None
    if questions is not None:
        by_id = joining.by_id(_rows(questions, "questions", columns, encoding), columns)

    def parse(lines: Lines, name: str) -> list[joining.Line]:
        rows = _rows(lines, name, columns, encoding)
        return list(chains_file.parse_lines(lambda: rows, columns, by_id))

    def joined(found: list[joining.Line], lines: Lines | None, task: Task) -> list[Sampled]:
        greedy = stored_greedily(os.fspath(lines)) if isinstance(lines, str | os.PathLike) else None
        return list(ImportedChains(lambda: found, task, greedy))

    with _naming(answer_type, task) as named:
        changes = {"workflow": "select", "data.encoding": encoding, "gate.fallback_entropy": 0}
        changes |= _dotted("gate", fields)
        settings = config.changed(Settings(), changes | named)
        with_gold = [] if calibration is None else parse(calibration, "calibration")
        task = _task(settings, [line.sampled.question for line in with_gold], "calibration")
    pool = joined(parse(chains, "chains"), chains, task)
    labeled = joined(with_gold, calibration, task)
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

    With the field `model.server`, it is a model on that server instead.

    Args:
        name: The model's name on the Hugging Face hub or on the server, or its folder.
        fields: Config fields by dotted name, such as `{"mesh.model": 2}`. For an export, the
            fields of its prompt and its answer type default to those that it was trained with.
            The sampling settings and the length limit follow the model, as in a job.

    Example:
        model = Model("HuggingFaceTB/SmolLM2-135M-Instruct")
        sampled = model.sample(["Bo has 4 hats and buys 5. How many?"], num_chains=4)
    """

    def __init__(self, name: str | os.PathLike[str], fields: Mapping[str, Any] = {}) -> None:
        from semicot_jax.generation.generator import load_teacher  # `gate` needs no model library
        from semicot_jax.generation.server.backend import ServerBackend

        self._fields = {"model.name": name, "train.steps": 0, **fields}
        self._task: Task | str | None = self._fields.pop("data.answer_type", None)
        with _naming(self._task) as named:
            settings = config.changed(Settings(), self._fields | named)
        settings = with_recorded_prompt(settings, [*self._fields, "data.answer_type"])
        self._profiles: Profiles = {}
        announce(settings := with_model_defaults(settings, profiles=self._profiles))
        compilation_cache.configure(settings.compilation_cache)
        self._teacher = load_teacher(settings, TASKS["number"], None)  # `sample` sets the task
        backend = self._teacher.backend
        opened = backend if isinstance(backend, ServerBackend) else self._teacher.local
        self._sampler: Any = opened.sampler
        self._samplers = {_of_thinking(settings): self._sampler}

    def sample(
        self,
        questions: Questions,
        demonstrations: Questions = (),
        answer_type: Task | str | None = None,
        seed: int = 0,
        *,
        task: Task | str | None = None,
        **fields: Any,
    ) -> list[Sampled]:
        """Samples K chains for each question. The same arguments give the same chains.

        Args:
            questions: Texts, or dicts with a `question` and perhaps `choices`, `id` and `answer`.
            demonstrations: Such dicts with a `chain` and an `answer`, to show in the prompt.
            answer_type: An answer type or a task, as for `gate`. The default is the model's.
            seed: The random seed.
            task: Another name for `answer_type`.
            **fields: Fields of the config's `sampling` and `task`, such as `num_chains=16` or
                `answer_format="LABEL: {answer}"`. The labels default to the demonstrations'.

        Returns:
            Each question with its chains, in the order of `questions`. `gate` takes this list.
        """
        from semicot_jax.generation.generator import Generator, with_own_ids

        asked, examples = _questions(questions), _questions(demonstrations)
        with _naming(answer_type, task, default=self._task) as named:
            changes = {**self._fields, "seed": seed, **_dotted("sampling", fields), **named}
            settings = with_recorded_prompt(config.changed(Settings(), changes), changes)
            settings = with_model_defaults(settings, profiles=self._profiles)
            task = _task(settings, examples, "demonstrations")
        for question in (*asked, *examples):
            task.check(question)
        shown = tuple(task.with_answer_line(each.require_worked()) for each in examples)
        request = Generator(settings, task, self._teacher.backend, shown).request()
        blind = [question.without_gold() for question in with_own_ids(asked)]
        mark = functools.partial(dataclasses.replace, greedy=settings.sampling.greedy)
        with matmul_precision(settings.model):
            found = self._sampler_for(settings).sample(request, blind)
            chains = {each.question.id: tuple(map(mark, each.chains)) for each in found}
        return [Sampled(q, chains[known.id]) for q, known in zip(asked, blind, strict=True)]

    def _sampler_for(self, settings: Settings) -> Any:
        """Returns the sampler with a tokenizer that thinks, or does not, as these settings say."""
        from semicot_jax.model.thinking_settings import with_thinking

        if settings.model.server:
            return self._sampler
        if (key := _of_thinking(settings)) not in self._samplers:
            tokenizer = with_thinking(self._teacher.local.model, settings).tokenizer
            self._samplers[key] = dataclasses.replace(self._sampler, tokenizer=tokenizer)
        return self._samplers[key]


def _of_thinking(settings: Settings) -> tuple[int, bool]:
    """Returns what a call of `Model.sample` may change of the way in which the model thinks."""
    return settings.sampling.max_new_tokens, may_switch_off(settings)


def run(
    config_name: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    fields: Mapping[str, Any] = {},
    *,
    task: Task | str | None = None,
    **task_fields: Any,
) -> dict[str, Any]:
    """Runs a config as the command line does. Calling it again resumes the run.

    Args:
        config_name: A config file or the name of a shipped config, optionally followed by `:ARG`.
        workdir: The folder that the run writes to.
        fields: Changes to the config by dotted name, such as `{"train.steps": 0}`.
        task: An answer type or a task, as for `gate`. It sets `data.answer_type`.
        **task_fields: Fields of the config's `task`, such as `system="You sort tickets."`.

    Returns:
        The contents of `results.json`.

    Example:
        results = run("quickstart", "runs/quickstart", {"train.steps": 0})
    """
    from semicot_jax.workflows import run as runner

    name, folder = os.fspath(config_name), os.fspath(workdir)
    with (
        pipes.may_close(),
        heartbeat.running(),
        _naming(task, default=fields.get("data.answer_type")) as named,
    ):
        fields = {**fields, **_dotted("task", task_fields), **named}
        loaded = runner.with_stored_defaults(name, fields, folder) or config.load(name, fields)
        with for_command(folder, fields):
            return runner.run(loaded, folder)


@contextlib.contextmanager
def _naming(
    *given: Task | str | None, default: Task | str | None = None
) -> Iterator[dict[str, Any]]:
    """Yields the config field that names the task, if there is one. It holds within the block."""
    found = [each for each in given if each is not None]
    task = found[0] if found else default
    if len(found) > 1:
        raise UserError("answer_type and task mean the same. Give only one of them.")
    if task is None:
        yield {}
    elif not isinstance(task, Task | str):
        raise UserError(
            f"The task is {task!r:.80}, but must be a semicot_jax.Task or the name of an answer "
            'type, such as "number".'
        )
    else:
        with tasks.named(task) as name:
            yield {"data.answer_type": name}


def _dotted(section: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Returns keywords by dotted name. Each is a field of `task`, or else of `section`."""
    of_task = dataclasses.asdict(Settings().task)
    return {f"{'task' if n in of_task else section}.{n}": value for n, value in keywords.items()}


def _task(settings: Settings, labeled: Sequence[Question], argument: str) -> Task:
    """Returns the task. If it needs labels and has none, it takes those of `labeled`."""
    answer_type, fields = settings.data.answer_type, settings.task
    if tasks.base_type(answer_type) == "label" and not fields.labels:
        if not labeled:
            raise UserError(
                "The answer type is label, but nothing says what the labels are. Pass "
                f"labels=[...], or {argument} whose answers cover them."
            )
        fields = dataclasses.replace(fields, labels=labels_of(labeled))
    return tasks.resolve(answer_type, fields)


def _rows(lines: Lines, name: str, columns: Mapping[str, str], encoding: str) -> list[files.Row]:
    if isinstance(lines, str | os.PathLike):
        return list(sources.file_rows(os.fspath(lines), resolve(columns)["question"], encoding))
    return in_memory.rows(lines, name)


def _questions(asked: Questions) -> list[Question]:
    rows = in_memory.rows([asked] if isinstance(asked, str) else asked, "questions", texts=True)
    return [question for question, _ in parse_rows(lambda: rows, resolve({}))]
