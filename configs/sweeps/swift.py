"""Compares SWIFT with variants that each lack one of its temperatures or stages."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import toy_sweep_config


def get_config() -> ConfigDict:
    config = toy_sweep_config(
        {
            "train.confidence_temperature": (0.5, 1.0),
            "train.loss": ("learned_temperature", "cross_entropy"),
            "train.schedule": ("stages", "labeled_last", "labeled_first"),
            "train.retrieved": (512, 0),
        }
    )
    config.train.method, config.sweep.cross = "swift", False
    return config
