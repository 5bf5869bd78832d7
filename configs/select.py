"""Reads the answers of the chains in `data.chains`, and applies the gate. It loads no model."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.workflow = "select"
    # No student is tested here, so nothing could show that a looser gate pays for its errors.
    config.gate.fallback_entropy = 0.0
    return config
