"""Compares the ways to choose demonstrations with the other prompts. It trains no student."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import sweep_config


def get_config() -> ConfigDict:
    strategies = ("auto", "random", "lowest_entropy", "nearest", "auto_cot", "cosp")
    config = sweep_config({"demonstrations.strategy": strategies})
    prompts = ("zero_shot", "plan_and_solve", "re_reading", "contrastive", "st_cot")
    config.evaluation.arms, config.train.steps = (*config.evaluation.arms, *prompts), 0
    config.sampling.max_new_tokens = 384  # unprompted chains are long
    return config
