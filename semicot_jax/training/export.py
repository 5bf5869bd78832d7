"""Writes a trained student as a Hugging Face model folder."""

import copy
import functools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from jax.sharding import Mesh

from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.loader import tensor_name
from semicot_jax.model.pretrained import PretrainedModel
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import constrain
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.workdir.workdir import Workdir

_SHARD_BYTES = 2 << 30
_CLASSES = {
    "llama": "Llama",
    "mistral": "Mistral",
    "qwen2": "Qwen2",
    "qwen3": "Qwen3",
    "gemma2": "Gemma2",
    "gemma3_text": "Gemma3",
}


@functools.partial(jax.jit, static_argnums=0)
def _replicated(mesh: Mesh, array: jax.Array) -> jax.Array:
    return constrain(array, mesh)


def export(folder: epath.Path, model: PretrainedModel, sampler: Sampler) -> None:
    """Writes the sampler's weights to `folder`, with the config and tokenizer of `model`.

    It replaces any earlier export. All hosts must call it.
    """
    target, written = Workdir(folder), set()
    if hosts.share_of(sampler.decoder.mesh)[0] == 0:
        target.remove("config.json")  # it is written last, so a half-written folder does not load
        for name, content in export_files(model, sampler.decoder, sampler.weights):
            written.add(name)
            target.write(name, content)
    for pattern in ("model*.safetensors*", "chat_template.jinja") if hosts.is_leader() else ():
        target.remove(*{path.name for path in folder.glob(pattern)} - written)
    hosts.barrier("exported")


def export_files(
    model: PretrainedModel, decoder: Decoder, weights: Weights, shard_bytes: int = _SHARD_BYTES
) -> Iterator[tuple[str, bytes]]:
    """Yields the name and content of each file of the export, with `config.json` last.

    All hosts of the mesh must iterate, because they gather the weights together.
    """
    shards: list[dict[str, jax.Array]] = [{}]
    for path, array in jax.tree.leaves_with_path(weights):
        if shards[-1] and sum(x.nbytes for x in (*shards[-1].values(), array)) > shard_bytes:
            shards.append({})
        name = tensor_name(path)
        shards[-1][name if name.startswith("lm_head") else f"model.{name}"] = array
    weight_map: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        part = f"-{number:05}-of-{len(shards):05}" if len(shards) > 1 else ""
        file = f"model{part}.safetensors"
        tensors = {
            name: np.asarray(_replicated(decoder.mesh, array)) for name, array in shard.items()
        }
        yield file, safetensors.numpy.save(tensors, metadata={"format": "pt"})
        weight_map |= dict.fromkeys(shard, file)
    if len(shards) > 1:
        size = sum(array.nbytes for array in jax.tree.leaves(weights))
        index = {"metadata": {"total_size": size}, "weight_map": weight_map}
        yield "model.safetensors.index.json", json.dumps(index, indent=2).encode()

    with tempfile.TemporaryDirectory() as folder:
        model.tokenizer.inner.save_pretrained(folder)
        for saved in sorted(Path(folder).rglob("*")):
            if saved.is_file():
                yield str(saved.relative_to(folder)), saved.read_bytes()
    generation = {"eos_token_id": sorted(model.tokenizer.stop_tokens)}
    yield "generation_config.json", json.dumps(generation).encode()
    config = copy.deepcopy(model.config)
    config.architectures = [f"{_CLASSES[config.model_type]}ForCausalLM"]
    config.dtype = decoder.dtype
    yield "config.json", config.to_json_string().encode()
