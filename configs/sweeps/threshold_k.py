"""Crosses five thresholds with four values of K. Each seed samples once, at the largest K."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import sweep_config


def get_config() -> ConfigDict:
    return sweep_config(
        {"gate.max_entropy": (0.0, 0.2, 0.4, 0.6, 0.8), "sampling.num_chains": (2, 4, 8, 16)}
    )
