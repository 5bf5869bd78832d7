"""`Method`, which is a method's settings with the functions that they name."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from semicot_jax import presets
from semicot_jax.answers import Task
from semicot_jax.errors import UserError
from semicot_jax.methods import augmentations, contrastive, filters, schedules
from semicot_jax.methods.losses import consistency, heads, preference, supervised
from semicot_jax.methods.pseudo_labels import Filter
from semicot_jax.model.decoder import Decoder
from semicot_jax.records import Question
from semicot_jax.runtime import user_code
from semicot_jax.settings import Settings, Train
from semicot_jax.training import passes
from semicot_jax.training.passes import RIGHT_LABELS, Loss
from semicot_jax.training.step import Trainer

SECOND_MODEL = "supervised"  # the control that gives `Context.second_answer`

# For each field of `train` that names a function, the modules that have the built-in ones.
_MODULES = {
    "gate": (filters, contrastive),
    "view": (augmentations,),
    "loss": (passes, supervised, consistency, heads, preference),
    "schedule": (schedules,),
}


@dataclasses.dataclass(frozen=True)
class Method:
    """How one student learns.

    Attributes:
        name: The name of the method or control.
        config: Its preset with the config's changes, including its labeler.
        train: The config's `train` section.
        filter: Chooses the pseudo-labels.
        augment: Varies the prompt of a pseudo-labeled chain.
        loss: The training loss.
        schedule: Scales the weight of the pseudo-labels over the course of training.
    """

    name: str
    config: presets.MethodConfig
    train: Train
    filter: Filter
    augment: augmentations.Augmentation
    loss: Loss
    schedule: Callable[[float], float]

    @classmethod
    def resolve(cls, name: str, train: Train) -> "Method":
        """Finds the parts of the method or control `name`, and checks that they fit together."""
        config = train.method_config(name)
        select, augment, loss, schedule = (_find(part, getattr(config, part)) for part in _MODULES)
        select = select if isinstance(select, Filter) else Filter(select)
        loss = loss if isinstance(loss, Loss) else Loss(loss)
        if select.needs_gold and name == train.method:
            raise UserError(
                f"train.gate={config.gate} would train the exported student on gold. Use "
                "train.controls=gold."
            )
        if select.gives and loss.takes and select.gives not in loss.takes:
            raise UserError(_mismatch(config, select.gives, loss.takes))
        return cls(name, config, train, select, augment=augment, loss=loss, schedule=schedule)

    @property
    def uses_pool(self) -> bool:
        """Whether the student learns from the unlabeled questions at all."""
        return self.config.labeler != "nobody"

    @property
    def needs_all_chains(self) -> bool:
        """Whether the method rules out stopping the teacher's questions early."""
        return self.uses_pool and self.filter.needs_all_chains

    @property
    def needs_second_answer(self) -> bool:
        """Whether the `supervised` control must answer the pool before this student can learn."""
        return self.uses_pool and self.filter.needs_second_answer

    def is_second_model_of(self, student: "Method") -> bool:
        """Returns whether this is the control whose answers the student's filter needs."""
        return self.name == SECOND_MODEL and student.needs_second_answer

    @property
    def calibrated_rounds(self) -> int:
        """The number of rounds in which the gate is certified on a student's own chains."""
        return self.config.rounds - 1 if self.config.relabels and self.filter.uses_threshold else 0

    @property
    def steps(self) -> int:
        return self.train.num_steps

    def with_duration(self, steps: int, learning_rate: float | None) -> "Method":
        """Returns the method with these values in its `train` section."""
        train = dataclasses.replace(self.train, steps=steps, learning_rate=learning_rate)
        return dataclasses.replace(self, train=train)

    def trainer(self, decoder: Decoder) -> Trainer:
        return Trainer(decoder, self.train, self.config, self.loss)

    def unlabeled_factor(self, step: int) -> float:
        """Returns the schedule's value at a step.

        Each round counts as an equal part of training, so a schedule's stages end where rounds do.
        """
        rounds = self.config.rounds
        round_ = ((step + 1) * rounds - 1) // self.steps
        if not self.uses_pool or (self.train.first_labeler == "nobody" and not round_):
            return 0.0
        steps = self.train.steps_of(round_, rounds)
        return self.schedule((round_ + (step - steps.start + 0.5) / len(steps)) / rounds)

    def user_code(self) -> list[str]:
        """Returns the source of the user's modules, so that editing one trains a new student."""
        names = (getattr(self.config, part) for part in _MODULES)
        return user_code.sources([name.partition(":")[0] for name in names if ":" in name])

    def warnings(self, settings: Settings) -> Iterator[str]:
        """Yields a sentence for each setting that disables what sets this method apart."""
        name, config = self.name, self.config
        if config.retrieved and not settings.data.open:
            yield f"{name} retrieves nothing, since data.open names no examples."
        if self.uses_pool and not any(map(self.unlabeled_factor, range(self.steps))):
            yield f"The schedule of {name} gives unlabeled questions no step. Raise train.steps."
        if self.filter.needs_logprobs and settings.data.chains:
            yield f"{name} can test a chain's certainty only where data.chains has logprobs."
        most, limit = settings.sampling.max_new_tokens, self.train.max_length
        if self.uses_pool and not settings.data.chains and most >= limit:
            yield (
                f"Chains may have {most} tokens, but training leaves out every example of more "
                f"than {limit}. Raise train.max_length for {name} to learn the longer ones."
            )
        if config.rounds == 1 and config.labeler in ("ema", "peer", "peer_ema"):
            yield f"In one round only the teacher labels for {name}. Raise train.rounds."


def methods_to_train(train: Train, task: Task, with_controls: bool) -> list[Method]:
    """Returns the exported student's method and then the controls, or none if there is no step."""
    names = [train.method, *(train.controls if with_controls else ())] if train.trains else []
    if names and Method.resolve(train.method, train).needs_second_answer:
        names.append(SECOND_MODEL)
    methods = [Method.resolve(name, train) for name in dict.fromkeys(names)]
    if methods and methods[0].filter.needs_classes and not task.classes:
        raise UserError(
            f"{train.method} corrects for how often each class is predicted, but answers of type "
            f"{task.name} share no classes. It needs data.answer_type choice, yes_no or label, "
            "or a task of your own that has classes."
        )
    return methods


def require_examples(methods: Sequence[Method], labeled: Sequence[Question]) -> None:
    """Refuses a method that needs a student of the labeled examples, if there are none."""
    if methods and methods[0].needs_second_answer and not labeled:
        raise UserError(
            f"{methods[0].name} needs a student of the labeled examples, but there is no labeled "
            "chain. Add some with --config.data.labeled=FILE, or use train.method=semicot."
        )


def _find(part: str, name: str) -> Any:
    if ":" not in name:
        return next(getattr(module, name) for module in _MODULES[part] if hasattr(module, name))
    return user_code.find(f"train.{part}", name)


def _mismatch(config: presets.MethodConfig, gives: str, takes: tuple[str, ...]) -> str:
    """Explains that a loss cannot learn from a filter, and names the built-in ones that would."""
    if gives in RIGHT_LABELS:
        fitting = (name for name in presets.FILTERS if _find("gate", name).gives in takes)
        return f"train.loss={config.loss} needs train.gate {' or '.join(sorted(fitting))}."
    fitting = (name for name in presets.LOSSES if gives in _find("loss", name).takes)
    return f"train.gate={config.gate} needs train.loss {' or '.join(sorted(fitting))}."
