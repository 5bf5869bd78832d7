"""Varies the number of labeled questions. From eight on, the prompt and the pool stay the same."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import sweep_config


def get_config() -> ConfigDict:
    return sweep_config({"data.num_labeled": (8, 2, 32, 128)})
