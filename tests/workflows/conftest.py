"""A small job on files, with a tiny teacher that mostly says "The answer is 3." and else 4."""

import json

import pytest

from semicot_jax.data.generated import generate


def write_questions(path, questions, answers):
    rows = [{"question": q.text, **answer} for q, answer in zip(questions, answers, strict=False)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="session")
def job(teacher, tmp_path_factory):
    """The command line of that job, as a function of the workdir and of changed fields."""
    folder, questions = tmp_path_factory.mktemp("job"), generate(40, 1, "job")
    worked = [{"answer": "3", "chain": "The answer is 3."}] * 5
    gold = [{"answer": answer} for answer in "334" * 9]
    defaults = {
        "compilation_cache": folder / "cache",
        "model.name": teacher,
        "data.labeled": write_questions(folder / "labeled.jsonl", questions[:5], worked),
        "data.unlabeled": write_questions(folder / "pool.jsonl", questions[5:27], gold),
        "data.test": write_questions(folder / "test.jsonl", questions[27:33], gold),
        "data.num_validation": 2,
        "demonstrations.num_labeled": 2,
        "demonstrations.num_pseudo": 1,
        "sampling.num_chains": 4,
        "sampling.batch_size": 8,
        "sampling.max_new_tokens": 12,
        "evaluation.arms": "few_shot",
        "train.steps": 0,
        "train.batch_size": 4,
        "train.checkpoint_every": 2,
        "train.controls": "",
    }

    def arguments(workdir, changes=None):
        fields = defaults | (changes or {})
        overrides = [f"--config.{name}={value}" for name, value in fields.items()]
        return ["--config=custom", f"--workdir={workdir}", *overrides]

    arguments.defaults = defaults
    return arguments
