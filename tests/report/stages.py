"""Results in the shape of each stage, made without a model."""

from semicot_jax.evaluation.statistics import paired, wilson
from semicot_jax.report import html
from tests.outputs import results
from tests.selecting import line, select

RIGHT = {"few_shot": 10, "supervised": 28, "semicot": 30}  # of 40 test questions
TRAINED = {"steps": 4, "chosen_step": 4, "collapsed": False, "unlabeled_used": 0.5, "rounds": [{}]}
HISTORY = [{"step": step, "loss": 1 / step} for step in range(1, 5)]


def stage_results(folder):
    """Returns the results of a job and of each stage, by the workflow's name."""
    assert select(folder, [line(1, 1, answer=1), line(1, 2, answer=1)]) == 0
    sample = results(folder)
    correct = {name: [1] * right + [0] * (40 - right) for name, right in RIGHT.items()}
    tested = {
        "arms": {
            name: {"accuracy": right / 40, "ci": wilson(right, 40), "n": 40}
            | {"unreadable": 0, "truncated": 0}
            for name, right in RIGHT.items()
        },
        "comparisons": [
            {"arm": "semicot", "baseline": name, **paired(correct["semicot"], correct[name])}
            for name in ("few_shot", "supervised")
        ],
    }
    passes = [{"k": 1, "accuracy": 0.25, "ci": [0.1, 0.4]}, {"k": 4, "accuracy": 0.6, "ci": None}]
    train = sample | {"train": TRAINED | {"method": "semicot", "controls": {}}}
    evaluate = sample | tested | {"gate": None, "pass_at_k": {"few_shot": passes}}
    return {"sample": sample, "train": train, "evaluate": evaluate, "job": train | tested}


def page(workflow, found):
    data = {"chains": "", "unlabeled": "pool.csv", "test": "test.csv", "source": "files"}
    config = {"workflow": workflow, "model": {"name": "teacher"}, "data": data}
    run = html.Run(results=found, config=config, samples=[], histories={"semicot": HISTORY})
    return html.of_run(run)
