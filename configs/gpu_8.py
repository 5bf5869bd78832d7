"""GSM8K with Qwen2.5-7B-Instruct on 8 GPUs of 80 GB: all weights trained, in two rounds."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import pod_config


def get_config() -> ConfigDict:
    config = pod_config()
    config.plan.devices = 8
    config.mesh.model, config.mesh.fsdp = 1, 8
    config.sampling.batch_size = 384
    return config
