"""The whole job, small enough for two CPU cores, on questions that the package generates."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    config.data.source = "generated"
    config.data.difficulty = 1
    config.data.num_labeled = 4
    config.data.num_unlabeled = 32
    config.data.num_test = 32
    config.sampling.num_chains = 8
    config.sampling.max_new_tokens = 96
    config.gate.max_entropy = 0.3
    return config
