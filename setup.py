"""Installs the package, with `configs/` inside it as `semicot_jax.configs`."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="semicot_jax",
    description="Semi-supervised chain-of-thought learning in JAX",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    version="0.11.0",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages(include=["semicot_jax*"]), "semicot_jax.configs"],
    package_data={
        "semicot_jax": ["py.typed"],
        "semicot_jax.configs": ["studies/*.py", "sweeps/*.py"],
        "semicot_jax.report": ["templates/*"],
    },
    package_dir={"semicot_jax.configs": "configs"},
    install_requires=[
        "absl-py",
        "array-record",
        "datasets>=5",
        "etils[epath]",
        "flax>=0.12",
        "httpx2",
        "huggingface-hub",
        "jax>=0.10",
        "jaxtyping",
        "jinja2",
        "math-verify>=0.9",
        "ml-collections>=1.1",
        "mpmath",
        "numpy>=2",
        "openai>=3.77",
        "openpyxl",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "pint",
        "psutil",
        "pyarrow",
        "safetensors",
        "scipy",
        "tensorboardX",
        "tensorflow-datasets>=4.9.10",
        "importlib-resources",  # tensorflow-datasets imports it without asking for it
        "tqdm",
        "transformers>=5",
    ],
    extras_require={
        "tpu": ["jax[tpu]"],
        "cuda": ["jax[cuda12]"],
        # XLA's GPU compiler without CUDA's libraries, for plan.compile_for. `cuda` includes it.
        "compile": ["jax-cuda12-plugin", "nvidia-cuda-nvcc-cu12"],
        "gcs": ["gcsfs>=2026.12"],  # for the conditional writes of the lock
        "peers": ["gguf", "torch"],
        "test": [
            "accelerate",  # with fastapi and uvicorn, for `transformers serve`
            "anthropic",
            "fastapi",
            "google-genai",
            "hypothesis",
            "pytest",
            "pytest-xdist",
            "selenium",
            "setuptools>=77",
            "tensorboard",
            "torch",
            "uvicorn",
        ],
        "lint": ["import-linter", "mypy", "ruff"],
    },
)
