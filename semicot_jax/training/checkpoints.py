"""Saves and restores training with Orbax, and keeps the latest and the best checkpoints."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath

from semicot_jax.errors import Damaged
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.training.step import State
from semicot_jax.workdir import files

_PARTS = ("trained", "optimizer", "shadows")  # the names on disk of the fields of `State`
# An error with one of these words comes from the memory, the access rights or the network.
_NOT_DAMAGE = (
    *("RESOURCE_EXHAUSTED", "MemoryError", "PERMISSION_DENIED", "PermissionError", "Forbidden"),
    *("UNAUTHENTICATED", "UNAVAILABLE", "DEADLINE_EXCEEDED", "ABORTED", "HttpError", "Timeout"),
)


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


@jax.jit
def _checksum(states: Sequence[State]) -> jax.Array:
    """Returns the sum of all the states' bits modulo 2³², which is the same on any mesh.

    Orbax notices a file that is cut short, but not every byte that has changed.
    """
    words = (x.view(f"uint{8 * x.dtype.itemsize}") for x in jax.tree.leaves(states))
    return sum((each.sum(dtype=jnp.uint32) for each in words), jnp.uint32(0))


class Checkpoints:
    """The checkpoints of one training run in `folder`, which are saved asynchronously."""

    def __init__(self, folder: epath.Path, latest: int) -> None:
        files.check_lock()  # the manager deletes unfinished checkpoints
        self._keep = _Keep(latest)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=self._keep, cleanup_tmp_directories=True
        )
        self.folder, self._manager = folder, ocp.CheckpointManager(folder, options=options)

    def restore(self, like: list[State], step: int | None = None) -> tuple[list[State], Progress]:
        """Returns the states and the progress of `step`, or else of the latest sound checkpoint.

        The states are sharded as `like` is, whatever mesh saved them, and the arrays of `like` are
        freed first. If there is no checkpoint, it returns `like` itself. Damaged checkpoints that
        come after the one that it returns are deleted, so that their steps can be saved again.

        Raises:
            Damaged: `step` cannot be read, or no checkpoint can.
        """
        steps = sorted(self._manager.all_steps(), reverse=True) if step is None else [step]
        if not steps:
            return like, Progress()
        abstract = _items(jax.tree.map(ocp.utils.to_shape_dtype_struct, like))
        for array in jax.tree.leaves(like):
            array.delete()
        for tried, each in enumerate(steps):
            if found := self._read(each, abstract):
                for damaged in steps[:tried]:
                    say(f"{self.folder / str(damaged)} is damaged. Resuming from step {each}.")
                    files.check_lock()
                    self._manager.delete(damaged)
                return found
        what = "Every checkpoint" if step is None else f"The checkpoint of step {step}"
        raise Damaged(
            f"{what} in {self.folder} is damaged or incomplete. Restore that folder from a backup, "
            "or delete it to train this student from the start. Then repeat the command."
        )

    def has(self, step: int) -> bool:
        """Returns whether the checkpoint of `step` is still kept."""
        return step in self._manager.all_steps()

    def _read(self, step: int, abstract: dict[str, Any]) -> tuple[list[State], Progress] | None:
        """Returns a checkpoint, or None on all hosts if any host finds its part damaged."""
        folder, failed = self.folder / str(step), False
        try:
            # The manager would wait for a host that has failed. Its handlers wait for nobody.
            with contextlib.closing(ocp.StandardCheckpointHandler()) as handler:
                items = [
                    handler.restore(folder / name, args=ocp.args.StandardRestore(tree))
                    for name, tree in abstract.items()
                ]
            record = json.loads((folder / "progress" / "metadata").read_bytes())
            saved_sum, progress = record.pop("checksum", None), Progress(**record)
        except Exception as error:  # Orbax and tensorstore have no class for a damaged file
            if any(status in repr(error) for status in _NOT_DAMAGE):
                raise
            failed = True
        if hosts.total(failed)[0]:
            return None
        states = [State(*(item.get(part, {}) for part in _PARTS)) for item in items]
        # Earlier releases saved no checksum.
        return (states, progress) if saved_sum in (None, int(_checksum(states))) else None

    def save(self, states: Sequence[State], progress: Progress) -> None:
        """Starts to save a checkpoint, and returns once its arrays are copied to the host.

        Older checkpoints are deleted only after this one is complete.
        """
        self.wait()
        files.check_lock()
        self._keep.best = progress.best_step
        record = dataclasses.asdict(progress) | {"checksum": int(_checksum(states))}
        parts = ocp.args.Composite(
            **{name: ocp.args.StandardSave(tree) for name, tree in _items(states).items()},
            progress=ocp.args.JsonSave(record),
        )
        self._manager.save(progress.step, args=parts, force=True)

    def wait(self) -> None:
        """Blocks until the checkpoint that is being saved is complete."""
        self._manager.wait_until_finished()

    def close(self) -> None:
        self._manager.close()
