"""Saves and restores training with Orbax, and keeps the latest and the best checkpoints."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from semicot_jax.training.step import State

_PARTS = ("trained", "optimizer", "shadows")  # the names on disk of the fields of `State`


@dataclasses.dataclass
class Progress:
    """Everything that a checkpoint holds beside its arrays.

    Attributes:
        step: The number of finished steps.
        best_step: The step that validated best, if any was validated. 0 is the starting weights.
        best_accuracy: The validation accuracy of that step.
        first_accuracy: The validation accuracy before any step.
        collapsed: Whether training stopped because the validation accuracy collapsed.
        rounds: The metrics of each round's pseudo-labels.
        history: The metrics of each step.
    """

    step: int = 0
    best_step: int | None = None
    best_accuracy: float = -1.0
    first_accuracy: float = 0.0
    collapsed: bool = False
    rounds: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @property
    def chosen_step(self) -> int:
        """The step that validated best, or else the last."""
        return self.step if self.best_step is None else self.best_step


@dataclasses.dataclass
class _Keep:
    """An Orbax preservation policy that keeps the `latest` few checkpoints and the `best`."""

    latest: int
    best: int | None = None

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        kept = {self.best, *sorted(checkpoint.step for checkpoint in checkpoints)[-self.latest :]}
        return [checkpoint.step in kept for checkpoint in checkpoints]


def _items(states: Sequence[State]) -> dict[str, dict[str, Any]]:
    """Returns an Orbax item for each student, without the parts of its state that are empty."""
    return {
        name: {part: tree for part, tree in zip(_PARTS, state, strict=True) if tree}
        for name, state in zip(("state", "peer"), states, strict=False)
    }


class Checkpoints:
    """The checkpoints of one training run in `folder`, which are saved asynchronously."""

    def __init__(self, folder: epath.Path, latest: int) -> None:
        self._keep = _Keep(latest)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=self._keep, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def restore(self, like: list[State], step: int | None = None) -> tuple[list[State], Progress]:
        """Returns the states and the progress of `step`, or else of the latest checkpoint.

        The states are sharded as `like` is, whatever mesh saved them, and the arrays of `like` are
        freed first. If there is no checkpoint, it returns `like` itself.
        """
        step = self._manager.latest_step() if step is None else step
        if step is None:
            return like, Progress()
        abstract = _items(jax.tree.map(ocp.utils.to_shape_dtype_struct, like))
        for array in jax.tree.leaves(like):
            array.delete()
        arrays = {name: ocp.args.StandardRestore(tree) for name, tree in abstract.items()}
        wanted = ocp.args.Composite(**arrays, progress=ocp.args.JsonRestore())
        restored = self._manager.restore(step, args=wanted)
        states = [State(*(restored[name].get(part, {}) for part in _PARTS)) for name in abstract]
        return states, Progress(**restored["progress"])

    def save(self, states: Sequence[State], progress: Progress) -> None:
        """Starts to save a checkpoint, and returns once its arrays are copied to the host.

        Older checkpoints are deleted only after this one is complete.
        """
        self.wait()
        self._keep.best = progress.best_step
        parts = ocp.args.Composite(
            **{name: ocp.args.StandardSave(tree) for name, tree in _items(states).items()},
            progress=ocp.args.JsonSave(dataclasses.asdict(progress)),
        )
        self._manager.save(progress.step, args=parts, force=True)

    def wait(self) -> None:
        """Blocks until the checkpoint that is being saved is complete."""
        self._manager.wait_until_finished()

    def close(self) -> None:
        self._manager.close()
