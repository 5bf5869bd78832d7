"""Finds out whether transformers can be timed on the devices that JAX uses."""

import importlib.util
import sys

from semicot_jax.benchmark.baselines.process import Limits, run

_ASK_FOR_GPU = "import torch; print('gpu:', torch.cuda.is_available())"


def obstacle(platform: str, hosts: int, limits: Limits) -> str | None:
    """Returns why transformers cannot be timed here, or None if it can.

    It raises `BaselineFailed` if PyTorch is installed but does not load.
    """
    if platform == "tpu":
        return "transformers cannot use a TPU while this process holds it."
    if hosts > 1:
        return "transformers runs on one host. Run the check on a single host to compare."
    if not importlib.util.find_spec("torch"):
        return "PyTorch is not installed. The `peers` extra installs it."
    # PyTorch gets a process of its own, because it and JAX may bring different CUDA libraries.
    sees_gpu = "gpu: True" in run([sys.executable, "-c", _ASK_FOR_GPU], limits).output
    if platform == "gpu" and not sees_gpu:
        return "This PyTorch sees no GPU. Install a build for these devices to compare."
    if platform == "cpu" and sees_gpu:
        return "PyTorch would use a GPU that JAX does not see. Install the `cuda` extra."
    return None
