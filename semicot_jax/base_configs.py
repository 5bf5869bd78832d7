"""Starting points that several of the shipped configs share, and that yours can use too."""

from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from semicot_jax.config import default_config

_MATH = "hf:nlile/hendrycks-MATH-benchmark"
STUDY_TEST_QUESTIONS = 180


def benchmark_config(name: str, answer_type: str) -> ConfigDict:
    """Returns the job on a published benchmark, with eight of its questions as labeled examples.

    Args:
        name: The benchmark, as `data.source` names it.
        answer_type: The benchmark's `data.answer_type`.
    """
    config = default_config()
    config.data.source, config.data.answer_type, config.data.num_labeled = name, answer_type, 8
    # Entropies are comparable between teachers only if their chains are sampled alike.
    config.sampling.update(temperature=0.7, top_k=0, top_p=1.0, min_p=0.0, presence_penalty=0.0)
    return config


def study_config(name: str) -> ConfigDict:
    """Returns one seed of a study of SmolLM2-360M on a benchmark, sized for two CPU cores.

    All seeds have the same test questions. The threshold, steps and learning rate are the defaults.

    Args:
        name: A benchmark of arithmetic word problems, as `data.source` names it.
    """
    config = benchmark_config(name, "number")
    config.model.update(name="HuggingFaceTB/SmolLM2-360M-Instruct", dtype="bfloat16")
    config.data.update(num_unlabeled=320, num_test=STUDY_TEST_QUESTIONS, test_seed=0)
    config.sampling.update(max_new_tokens=96, batch_size=128)
    config.evaluation.arms = ("few_shot",)
    config.train.update(batch_size=16, remat=False, microbatch_tokens=384)
    return config


def pod_config() -> ConfigDict:
    """Returns the job on GSM8K with full fine-tuning, at the scale of a pod. It sets no mesh."""
    config = benchmark_config("gsm8k", "number")
    config.model.name = "Qwen/Qwen2.5-7B-Instruct"
    config.data.num_labeled, config.data.num_validation = 64, 256
    config.sampling.num_chains, config.gate.max_entropy = 16, 0.3
    config.train.update(
        steps=400, rounds=2, batch_size=128, lora_rank=0, learning_rate=1e-5, microbatch_tokens=2048
    )
    return config


def math_config(name: str) -> ConfigDict:
    """Returns the job on MATH with the reasoning model `name`, which is tested on MATH-500."""
    config = default_config()
    config.model.update(name=name, thinking="on")
    # Two later rows have an empty answer, which only a question of the pool may have.
    config.data.update(labeled=f"{_MATH}@train[:512]", unlabeled=f"{_MATH}@train[512:]")
    config.data.update(test="hf:HuggingFaceH4/MATH-500@test", answer_type="math")
    config.data.update(num_labeled=256, num_unlabeled=2000)
    # The published solutions are not used, since they would teach the student to stop thinking.
    config.data.columns.update(id="unique_id", question="problem")
    config.task.answer_format = r"\boxed{{answer}}"
    config.demonstrations.num_labeled = 0  # reasoning models are prompted without examples
    config.evaluation.arms = ("zero_shot", "self_consistency")
    return config


def math_pod_config(name: str) -> ConfigDict:
    """Returns `math_config` with full fine-tuning, at the scale of a pod. It sets no mesh."""
    config = math_config(name)
    config.data.num_unlabeled = 8000
    config.sampling.update(num_chains=16, max_new_tokens=16_384)
    config.train.update(steps=400, batch_size=64, lora_rank=0, learning_rate=1e-5)
    config.train.max_length, config.plan.prefix_tokens = 18_432, 64
    return config


def sweep_config(grid: Mapping[str, Sequence[Any]]) -> ConfigDict:
    """Returns a sweep of the whole job on generated questions, with three seeds and all controls.

    Args:
        grid: The values to try for each field, such as `{"gate.max_entropy": [0, 0.3]}`.
    """
    config = default_config()
    config.model.name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    config.data.update(source="generated", num_labeled=32, num_validation=64)
    config.data.update(num_unlabeled=256, num_test=256)
    config.sampling.max_new_tokens, config.gate.max_entropy = 128, 0.3
    config.evaluation.arms = ("few_shot", "self_consistency", "semicot_demos")
    config.train.update(steps=100, controls=("supervised", "ungated", "random", "gold"))
    config.sweep.update(grid=tuple(grid.items()), seeds=(0, 1, 2))
    return config


def toy_config() -> ConfigDict:
    """Returns a job that fine-tunes the `toy_model` run's export on two-step word problems."""
    config = default_config()
    config.model.name, config.data.source = "runs/toy_model/export", "generated"
    config.demonstrations.num_labeled = 0  # the toy model has never seen a demonstration
    config.evaluation.arms = ("zero_shot",)
    config.sampling.update(temperature=1.0, max_new_tokens=28, follow_up=False, batch_size=256)
    config.train.update(batch_size=16, lora_rank=0, learning_rate=7e-4, dropout=0.1)
    config.train.update(remat=False, microbatch_tokens=256)
    return config


def toy_sweep_config(grid: Mapping[str, Sequence[Any]]) -> ConfigDict:
    """Returns a sweep on the `toy_teacher` run's export, with three seeds and one budget.

    Every trial trains for 120 steps and samples the pool three times at most.

    Args:
        grid: The values to try for each field, such as `{"train.method": ["semicot", "uda"]}`.
    """
    config = toy_config()
    config.model.name, config.evaluation.arms = "runs/toy_teacher/export", ()
    config.data.update(num_labeled=32, num_unlabeled=256, num_test=384, open="drills")
    config.demonstrations.instruct, config.gate.max_entropy = False, 0.3
    config.train.update(steps=120, rounds=3, checkpoint_every=120, keep_checkpoints=1)
    config.train.update(learning_rate=3e-4, controls=("supervised", "gold"))
    config.sweep.update(grid=tuple(grid.items()), seeds=(1, 2, 3))
    return config
