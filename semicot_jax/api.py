"""The Python API: gate chains that you have, sample chains from a model, or run a config."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax import config
from semicot_jax.data import chains_file, files
from semicot_jax.data.columns import resolve
from semicot_jax.data.questions import parse_rows
from semicot_jax.records import AnswerType, Question, Sampled
from semicot_jax.settings import Settings
from semicot_jax.workflows import calibrating, gating, ledger, questions
from semicot_jax.workflows.gating import Decision

Lines = str | os.PathLike[str] | Iterable[Mapping[str, Any] | Sampled]
Asked = Iterable[str | Mapping[str, Any] | Question]


@dataclasses.dataclass(frozen=True)
class Selection:
    decisions: list[Decision]  # one per question, in order
    figures: dict[str, Any]  # `results.json`'s `gate`

    @property
    def kept(self) -> list[dict[str, Any]]:
        """The rows of `selected.jsonl`."""
        return [row for decision in self.decisions for row in ledger.selected_rows(decision)]


def gate(
    chains: Lines, answer_type: AnswerType = "number", calibration: Lines | None = None, **gate: Any
) -> Selection:
    """Accepts the questions whose chains agree. It loads no model and writes nothing.

    Args:
        chains: a chains file, its lines as dicts, or what `Model.sample` returned.
        calibration: the same with gold answers, to certify the threshold on.
        **gate: fields of the config's `gate`, such as `max_entropy=0.3`.
    """
    settings = _settings({"workflow": "select", "data.answer_type": answer_type}, gate=gate)
    pool = list(_lines(chains, "chains", settings))
    filed = calibrating.checked(_lines(calibration or (), "calibration", settings), settings)
    calibrated = calibrating.for_pool(settings, filed, pool)
    decisions = list(gating.decide(pool, answer_type, calibrated.gate))
    return Selection(decisions, ledger.score(decisions, calibrated))


class Model:
    """A model on the devices, for as long as this object lives.

    Args:
        name: a hub name or a folder.
        fields: config fields by dotted name, such as `{"mesh.model": 2}`.
    """

    def __init__(self, name: str | os.PathLike[str], fields: Mapping[str, Any] = {}) -> None:
        from semicot_jax.workflows import drawing, run  # `gate` needs no model library

        self._settings = _settings({"model.name": name, "train.steps": 0, **fields})
        run.cache_compilations(self._settings)
        self._source, _ = drawing.open_models(self._settings)
        self._sampler = drawing.load_sampler(self._settings, self._source)

    def sample(
        self,
        questions: Asked,
        demonstrations: Asked = (),
        answer_type: AnswerType = "number",
        seed: int = 0,
        **sampling: Any,
    ) -> list[Sampled]:
        """K chains for each question, in order. The same arguments give the same chains.

        Args:
            questions: texts, or dicts with `question` and perhaps `choices`, `id` and `answer`.
            demonstrations: such dicts with a `chain` and an `answer`.
            **sampling: fields of the config's `sampling`, such as `num_chains=16`.
        """
        from semicot_jax.workflows import drawing, examples, labeling, single

        changes = {"data.answer_type": answer_type, "seed": seed}
        settings = _settings(changes, self._settings, sampling=sampling)
        asked, shown = _questions(questions, settings), _questions(demonstrations, settings)
        shown = [examples.with_answer_line(examples.checked(each), answer_type) for each in shown]
        blind = [question.without_gold() for question in labeling.with_own_ids(asked)]
        with single.precision(settings):
            drawn = self._sampler.sample(drawing.request(settings, self._source, shown), blind)
            chains = {sampled.question.id: sampled.chains for sampled in drawn}
        return [Sampled(q, chains[known.id]) for q, known in zip(asked, blind, strict=True)]


def run(
    config_name: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    fields: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """What the command line does, resuming included. Returns `results.json`.

    Args:
        config_name: a shipped config or a file.
        fields: changes to it by dotted name, such as `{"train.steps": 0}`.
    """
    from semicot_jax.workflows import run as runner

    return runner.run(config.load_settings(os.fspath(config_name), fields), os.fspath(workdir))


def _settings(
    fields: Mapping[str, Any],
    base: Settings | None = None,
    **sections: Mapping[str, Any],
) -> Settings:
    named = {f"{s}.{name}": value for s, each in sections.items() for name, value in each.items()}
    return config.changed(base or Settings(), {**fields, **named})


def _lines(lines: Lines, name: str, settings: Settings) -> Iterator[Sampled]:
    if isinstance(lines, str | os.PathLike):
        found = chains_file.read_chains(os.fspath(lines))
    else:
        plain = [chains_file.to_row(x) if isinstance(x, Sampled) else x for x in lines]
        found = chains_file.parse_chains(functools.partial(_rows, plain, name))
    for sampled in found:
        questions.check_choices(sampled.question, settings.data.answer_type)
        yield sampled


def _questions(asked: Asked, settings: Settings) -> list[Question]:
    items = [asked] if isinstance(asked, str | Mapping) else asked
    plain = [{"question": x} if isinstance(x, str) else _as_dict(x) for x in items]
    rows = functools.partial(_rows, plain, "questions")
    found = [question for question, _ in parse_rows(rows, resolve({}))]
    for question in found:
        questions.check_choices(question, settings.data.answer_type)
    return found


def _as_dict(question: Any) -> Mapping[str, Any]:
    if not isinstance(question, Question):
        return question
    return chains_file.to_row(Sampled(question, ())) | {"chain": question.chain}


def _rows(items: Sequence[Any], name: str) -> Iterator[files.Row]:
    for number, values in enumerate(items, 1):
        yield files.as_row(number, f"{name}, item {number}", values)
