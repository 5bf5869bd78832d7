"""Trains the student and its controls alike, tests each, and exports the student."""

from collections.abc import Sequence
from typing import Any

from etils import epath

from semicot_jax.data.workdir import atomic
from semicot_jax.evaluation.scores import Outcome
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.source import Source
from semicot_jax.records import Question
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Train
from semicot_jax.training.export import export_files
from semicot_jax.workflows import arms
from semicot_jax.workflows.methods import METHODS, nobody
from semicot_jax.workflows.student import School


def names(train: Train, test: Sequence[Question]) -> list[str]:
    """The methods that a job trains: the exported one, then the controls if they can be tested."""
    controls = [name for name in train.controls if name != train.method] if test else []
    return [train.method, *controls] if train.steps else []


def relabel(train: Train, test: Sequence[Question]) -> bool:
    """Whether a student of the job labels the pool."""
    return train.rounds > 1 and any(
        METHODS[name].labeler is not nobody for name in names(train, test)
    )


def train_all(school: School) -> tuple[dict[str, list[Outcome]], dict[str, Any]]:
    """The students' test outcomes by method, and `results.json`'s `train`."""
    train, test = school.settings.train, school.splits.test
    controls = names(train, test)[1:]
    if "supervised" in controls and not school.labeled:
        say("The supervised control is left out: there is no labeled chain.")
        controls.remove("supervised")
    outcomes: dict[str, list[Outcome]] = {}
    figures = {}
    for name in (train.method, *controls):
        student, figures[name] = school.train(name)
        if name == train.method:
            folder = school.workdir / "export"
            export(folder, school.source, student.sampler.decoder, student.sampler.weights)
        if test:
            outcomes[name] = arms.evaluate(student, name, test)
        del student  # frees the devices for the next one
    return outcomes, {**figures.pop(train.method), "controls": figures}


def export(folder: epath.Path, source: Source, decoder: Decoder, weights: Weights) -> None:
    written = set()
    if hosts.share_of(decoder.mesh)[0] == 0:
        if hosts.is_leader():  # it is written last, so that a half-written folder does not load
            (folder / "config.json").unlink(missing_ok=True)
        for name, content in export_files(source, decoder, weights):
            written.add(name)
            if hosts.is_leader():
                with atomic(folder / name, "wb") as file:
                    file.write(content)
    if hosts.is_leader():
        for pattern in ("model*.safetensors*", "chat_template.jinja"):  # an earlier student's
            for path in folder.glob(pattern):
                if path.name not in written:
                    path.unlink()
    hosts.barrier("exported")
