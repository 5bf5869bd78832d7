"""Pretrains a tiny base model, on which methods can be compared in minutes on a CPU."""

from typing import Any

from semicot_jax.benchmark.builtin_models import TOY, save_untrained
from semicot_jax.data.drills import drills
from semicot_jax.data.task import load_task
from semicot_jax.errors import UserError
from semicot_jax.evaluation.accuracy import accuracies
from semicot_jax.generation.generator import Generator
from semicot_jax.generation.local import LocalBackend
from semicot_jax.methods.method import methods_to_train
from semicot_jax.settings import Settings
from semicot_jax.student.dataset import TrainingData
from semicot_jax.student.train import train_students
from semicot_jax.workdir.previous import set_aside_results
from semicot_jax.workdir.replaced import EarlierRun
from semicot_jax.workdir.workdir import Workdir


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Trains random weights on arithmetic drills, tests them, and exports them to `export/`."""
    data, task = settings.data, load_task(settings)
    if not (data.num_labeled and data.num_test and settings.train.trains):
        raise UserError("The toy model needs data.num_labeled, data.num_test and train.steps.")
    made = drills(data.num_test + data.num_labeled, data.difficulty, settings.seed)
    examples = TrainingData(labeled=made[data.num_test :], test=made[: data.num_test])
    folder = workdir.path / "untrained"
    save_untrained(TOY, examples.labeled, settings.seed, folder)
    base = Generator(settings, task, LocalBackend(settings, str(folder), workdir=workdir))
    methods = methods_to_train(settings.train, task, with_controls=True)
    earlier = EarlierRun.read(workdir)
    set_aside_results(workdir)
    workdir.write_config(settings)
    outcomes, train = train_students(base, methods, [examples] * len(methods), workdir, earlier)
    return {"arms": accuracies(outcomes), "train": train}
