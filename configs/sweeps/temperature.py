"""Varies the sampling temperature. At a higher one, agreement is rarer and so means more."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import sweep_config


def get_config() -> ConfigDict:
    return sweep_config({"sampling.temperature": (0.7, 0.3, 1.0, 1.3)})
