"""Trains the student and its controls alike, tests each, and exports the student."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from semicot_jax import presets
from semicot_jax.data.workdir import atomic
from semicot_jax.evaluation.scores import Outcome
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.source import Source
from semicot_jax.presets import Method
from semicot_jax.records import Question
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings, Train
from semicot_jax.training.export import export_files
from semicot_jax.workflows.methods.lessons import Context
from semicot_jax.workflows.methods.parts import factor, parts
from semicot_jax.workflows.steps import arms
from semicot_jax.workflows.steps.pool import Decisions
from semicot_jax.workflows.teaching import refresh
from semicot_jax.workflows.teaching.refresh import Labels
from semicot_jax.workflows.teaching.student import School


def methods(train: Train, test: Sequence[Question]) -> dict[str, Method]:
    """Those that a job trains: the exported one, then the controls if they can be tested."""
    names: list[str] = [train.method, *(train.controls if test else ())] if train.steps else []
    found = {name: presets.method(name, train) for name in names}
    for method in found.values():
        parts(method)  # a misspelt part fails here
    return found


def calibrated_rounds(methods: Mapping[str, Method]) -> int:
    """How many rounds of a student's own chains will need a calibration."""
    needing = (m for m in methods.values() if m.relabels and refresh.needs_calibration(m.gate))
    return max((method.rounds - 1 for method in needing), default=0)


def notes(settings: Settings, methods: Mapping[str, Method]) -> Iterator[str]:
    """Where the config leaves out what sets a method apart."""
    for name, method in methods.items():
        if method.retrieved and not settings.data.open:
            yield f"{name} retrieves nothing, since data.open names no examples."
        steps = range(settings.train.steps)
        if method.labeler != "nobody" and not any(factor(method, settings.train, s) for s in steps):
            yield f"The schedule of {name} gives unlabeled questions no step. Raise train.steps."
        if method.gate == "certain" and settings.data.chains:
            yield f"{name} can test a chain's certainty only where data.chains has logprobs."
        if method.rounds == 1 and method.labeler in ("ema", "peer", "peer_ema"):
            yield f"In one round only the teacher labels for {name}. Raise train.rounds."


def first_labels(
    settings: Settings,
    methods: Mapping[str, Method],
    decisions: Decisions,
    pool: Sequence[Question],
    labeled: Sequence[Question],
    gate: dict[str, Any],
) -> dict[str, Labels]:
    """What each method's gate lets through of the teacher's chains."""
    taught = {}
    for name, method in methods.items():
        if method.labeler != "nobody":
            context = Context(method, settings.data.answer_type, settings.seed, labeled)
            used = method.labeler == "teacher" or factor(method, settings.train, 0)
            title = f"{name}, from the teacher" if used else ""
            taught[name] = refresh.through_gate(title, decisions(), pool, context).beside(gate)
    return taught


def train_all(school: School) -> tuple[dict[str, list[Outcome]], dict[str, Any]]:
    """The students' test outcomes by method, and `results.json`'s `train`."""
    train, test = school.settings.train, school.splits.test
    controls = list(methods(train, test))[1:]
    if "supervised" in controls and not school.labeled:
        say("The supervised control is left out: there is no labeled chain.")
        controls.remove("supervised")
    outcomes: dict[str, list[Outcome]] = {}
    figures = {}
    for name in (train.method, *controls):
        student, figures[name] = school.train(name)
        if name == train.method:
            folder = school.workdir / "export"
            export(folder, school.source, student.sampler().decoder, student.sampler().weights)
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
