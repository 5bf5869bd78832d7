"""The whole job on MultiArith. `data.path` names the folder of its published files."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import benchmark_config


def get_config() -> ConfigDict:
    return benchmark_config("multiarith", answer_type="number")
