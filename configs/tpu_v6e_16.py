"""GSM8K with Qwen2.5-7B-Instruct on a TPU v6e-16: all weights trained, in two rounds."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import pod_config


def get_config() -> ConfigDict:
    config = pod_config()
    config.plan.update(devices=16, platform="tpu")
    config.mesh.model, config.mesh.fsdp = 2, 8
    config.sampling.batch_size = 256
    return config
