"""The runs that chose the defaults of the gate and of training, on validation questions alone.

First write their data with `python configs/studies/tuning.py MULTIARITH_FOLDER`. It is made of the
questions that `studies/self_training` does not test on its ordinary split. The validation
questions, which these runs treat as their test set, are not in that study's test set of unseen
templates either. The pool has no gold answers, so they cannot affect a choice.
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

_FOLDER = Path("runs/tuning_data")
_UNSEEN, _SEEN = 64, 80  # the validation questions of templates that the pool lacks, and the others


def get_config() -> ConfigDict:
    config = study_config("multiarith")
    config.seed = 100
    config.data.update({name: str(_FOLDER / f"{name}.jsonl") for name in ("labeled", "unlabeled")})
    config.data.update(test=str(_FOLDER / "validation.jsonl"), source="files")
    config.data.update(num_unlabeled=None, num_test=None)
    config.sampling.early_stop = "off"  # so that every threshold can use the same chains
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
    labeled, seen = rest[:8], rest[8 : 8 + _SEEN]
    pool = [q for q in ordinary.unlabeled if template[q] not in withheld]
    splits = {
        "labeled": labeled,
        "unlabeled": [q.without_gold() for q in pool if q not in labeled + seen],
        "validation": unseen + seen,
    }
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for name, split in splits.items():
        rows = (
            {"id": q.id, "question": q.text, "answer": q.answer, "chain": q.chain} for q in split
        )
        (_FOLDER / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    write_data(sys.argv[1])
