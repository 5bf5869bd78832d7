"""The runs that chose the defaults of the gate and of training, on validation questions alone.

First write their data with `python configs/studies/tuning.py MULTIARITH_FOLDER`. It is made of the
questions that `studies/self_training` does not test on its ordinary split. The validation
questions, which these runs treat as their test set, are not in that study's test set of unseen
templates either. The pool has no gold answers, so they cannot affect a choice.
`studies/tuning:100` and `studies/tuning:101` differ in their 8 labeled examples.

The protocol for variants of the default: on both draws, run the defaults, and then each of these.

- `train.method=tri_training`
- `train.rounds=2`
- `sampling.num_chains=16`
- `train.view=strong`
- `gate.max_entropy=0.55` with `gate.audit=before_vote`

A variant replaces the default only if it is better on both draws, is no worse on the unseen
templates over the two draws, and has a paired 95% interval over the validation questions that
excludes zero. Every run is reported.
"""

import json
import random
import sys
from pathlib import Path

from ml_collections import ConfigDict

from semicot_jax.base_configs import STUDY_TEST_QUESTIONS, study_config
from semicot_jax.data.benchmarks import read_benchmark
from semicot_jax.data.contamination import templates
from semicot_jax.data.splits import HeldOutTest, Sizes, split_benchmark
from semicot_jax.records import Question

_FOLDER = Path("runs/tuning_data")
_SEEDS = 100, 101
_UNSEEN, _SEEN = 64, 80  # the validation questions of templates that the pool lacks, and the others


def get_config(seed: str = "100") -> ConfigDict:
    config = study_config("multiarith")
    config.seed = int(seed)
    for name in ("labeled", "unlabeled"):
        config.data[name] = str(_FOLDER / f"{name}_{seed}.jsonl")
    config.data.update(test=str(_FOLDER / "validation.jsonl"), source="files")
    config.data.update(num_unlabeled=None, num_test=None)
    return config


def write_data(path: str) -> None:
    """Writes the labeled, unlabeled and validation questions, given MultiArith's folder."""
    questions, _ = read_benchmark("multiarith", path)
    sizes = Sizes(labeled=0, validation=0, unlabeled=None, test=STUDY_TEST_QUESTIONS)
    ordinary, by_template = (
        split_benchmark(questions, None, sizes, 100, HeldOutTest(0, flag)) for flag in (False, True)
    )
    free = [q for q in ordinary.unlabeled if q not in by_template.test]
    template = dict(zip(questions, templates(questions), strict=True))
    order = list(dict.fromkeys(template[q] for q in free))
    random.Random(100).shuffle(order)
    unseen = sorted(free, key=lambda q: order.index(template[q]))[:_UNSEEN]
    withheld = {template[q] for q in unseen}
    rest = [q for q in free if template[q] not in withheld]
    seen = rest[8 : 8 + _SEEN]
    others = [q for q in ordinary.unlabeled if template[q] not in withheld and q not in seen]
    _write(_FOLDER / "validation.jsonl", unseen + seen)
    for seed, labeled in zip(_SEEDS, (rest[:8], rest[8 + _SEEN :][:8]), strict=True):
        _write(_FOLDER / f"labeled_{seed}.jsonl", labeled)
        pool = [q.without_gold() for q in others if q not in labeled]
        _write(_FOLDER / f"unlabeled_{seed}.jsonl", pool)


def _write(path: Path, questions: list[Question]) -> None:
    rows = (
        {"id": q.id, "question": q.text, "answer": q.answer, "chain": q.chain} for q in questions
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    write_data(sys.argv[1])
