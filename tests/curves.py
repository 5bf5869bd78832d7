"""Reads a run's curves with TensorBoard's own loaders."""

from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.util.tensor_util import make_ndarray

from semicot_jax.workdir import event_file


def curves(folder):
    """Each tag's (step, value) pairs in all of a folder's files, so that a repeated step shows."""
    found = {}
    for path in sorted(folder.glob("*tfevents*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def last_point(folder):
    """The last step, and the values at that step."""
    found = curves(folder)
    step = max(pairs[-1][0] for pairs in found.values())
    return step, {tag: pairs[-1][1] for tag, pairs in found.items() if pairs[-1][0] == step}


def running_tensorboard(folder):
    """Returns a function that reloads the folder as a running TensorBoard does, and gives a tag."""
    accumulator = plugin_event_accumulator.EventAccumulator(
        str(folder), tensor_size_guidance={"scalars": 0}
    )

    def reload(tag):
        events = accumulator.Reload().Tensors(tag)
        return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events]

    return reload


def update_at_every_chance(monkeypatch):
    monkeypatch.setattr(event_file, "UPDATE_SECONDS", 0)
    monkeypatch.setattr(event_file, "TIME_SHARE", 1e12)
