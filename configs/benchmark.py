"""Measures sampling and training throughput, in under ten minutes on two CPU cores."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.workflow = "benchmark"
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.data.update(
        source="generated", difficulty=4, num_labeled=8, num_unlabeled=256, num_test=0
    )
    config.sampling.update(num_chains=16, max_new_tokens=160, batch_size=128)
    config.benchmark.update(batch_sizes=(32,), num_chains=(4,), new_tokens=48, pool_questions=4)
    config.train.microbatch_tokens = 512
    return config
