"""Compares all methods for free-form answers at one budget, from the `toy_teacher` run's export."""

from typing import get_args

from ml_collections import ConfigDict

from semicot_jax.base_configs import toy_sweep_config
from semicot_jax.settings import MethodName


def get_config() -> ConfigDict:
    # `supervised` runs beside each of them, and `debiaspl` is in sweeps/methods_choice.
    methods = [name for name in get_args(MethodName) if name not in ("supervised", "debiaspl")]
    return toy_sweep_config({"train.method": methods})
