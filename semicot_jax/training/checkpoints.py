"""Asynchronous Orbax checkpoints: the latest few, and the one that validated best."""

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
    """All that a run knows beside its arrays."""

    step: int = 0
    best_step: int | None = None
    best_accuracy: float = -1.0
    first_accuracy: float = 0.0  # before any step: a collapse may come before the first checkpoint
    collapsed: bool = False
    rounds: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # a row per step

    @property
    def chosen_step(self) -> int:
        """The step that validated best, or else the last."""
        return self.best_step or self.step


@dataclasses.dataclass
class _Keep:
    """An Orbax preservation policy."""

    latest: int
    best: int | None = None

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        kept = {self.best, *sorted(checkpoint.step for checkpoint in checkpoints)[-self.latest :]}
        return [checkpoint.step in kept for checkpoint in checkpoints]


def _items(states: Sequence[State]) -> dict[str, dict[str, Any]]:
    """A student each, without what its method does not use."""
    return {
        name: {part: tree for part, tree in zip(_PARTS, state, strict=True) if tree}
        for name, state in zip(("state", "peer"), states, strict=False)
    }


class Checkpoints:
    def __init__(self, folder: epath.Path, latest: int) -> None:
        self._keep = _Keep(latest)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=self._keep, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def restore(self, like: list[State], step: int | None = None) -> tuple[list[State], Progress]:
        """The latest checkpoint or that of `step`, sharded as `like`, whatever mesh saved it.

        It frees `like` first, unless there is no checkpoint: then `like` is the state.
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
        """Returns once the arrays are on the host. Older ones go only when this one is whole."""
        self.wait()
        self._keep.best = progress.best_step
        parts = ocp.args.Composite(
            **{name: ocp.args.StandardSave(tree) for name, tree in _items(states).items()},
            progress=ocp.args.JsonSave(dataclasses.asdict(progress)),
        )
        self._manager.save(progress.step, args=parts, force=True)

    def wait(self) -> None:
        self._manager.wait_until_finished()

    def close(self) -> None:
        self._manager.close()
