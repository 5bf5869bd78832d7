"""Training methods."""

from ml_collections import ConfigDict

from semicot_jax.config import sweep_config


def get_config() -> ConfigDict:
    return sweep_config({"train.method": ("semicot", "supervised")})
