"""Converts a Hugging Face Llama to llama.cpp's format, one tensor at a time.

The file has no tokenizer: llama.cpp's benchmark works on token ids.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import safetensors
import transformers

Shape = tuple[int, ...]
TYPES = {
    "float32": (np.float32, gguf.GGMLQuantizationType.F32),
    "bfloat16": (ml_dtypes.bfloat16, gguf.GGMLQuantizationType.BF16),
}


def tensor_shapes(config: Any) -> dict[str, Shape]:
    """Returns the shape of each of the model's tensors, by its Hugging Face name."""
    width, inner = config.hidden_size, config.intermediate_size
    queries = config.num_attention_heads * config.head_dim
    keys = config.num_key_value_heads * config.head_dim
    layer: dict[str, Shape] = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"model.embed_tokens": (config.vocab_size, width), "model.norm": (width,)}
    if not config.tie_word_embeddings:
        shapes["lm_head"] = (config.vocab_size, width)
    for index in range(config.num_hidden_layers):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def tensor_reader(work: dict[str, Any]) -> Callable[[str, Shape], np.ndarray]:
    """Returns a function that reads a tensor by its name, or makes a random one of its shape."""
    if work["random_weights"]:
        generator = np.random.default_rng(0)
        return lambda _, shape: 0.02 * generator.standard_normal(shape, np.float32)
    files = {
        name: path
        for path in Path(work["folder"]).glob("*.safetensors")
        for name in safetensors.safe_open(path, "numpy").offset_keys()
    }
    return lambda name, _: safetensors.safe_open(files[name], "numpy").get_tensor(name)


def pair_neighbors(matrix: np.ndarray, head_dim: int) -> np.ndarray:
    """Reorders each head's rows for llama.cpp's rotary embedding.

    llama.cpp rotates rows 2i and 2i + 1 together, while transformers rotates i and i + half.
    """
    halves = matrix.reshape(-1, 2, head_dim // 2, matrix.shape[1])
    return halves.swapaxes(1, 2).reshape(matrix.shape)


def describe(writer: gguf.GGUFWriter, config: Any) -> None:
    """Writes the model's hyperparameters to the GGUF metadata."""
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    # Llama 3's rescaled frequencies are left out: they change the angles, and not the work.
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def main() -> None:
    work = json.load(sys.stdin)
    config = transformers.AutoConfig.from_pretrained(work["folder"])
    if config.model_type != "llama" or config.attention_bias or config.mlp_bias:
        sys.exit("llama.cpp is timed on Llama models without biases only: use one, or leave it out")
    shapes, read = tensor_shapes(config), tensor_reader(work)
    # llama.cpp wants the scales of norms in float32.
    types = {
        name: TYPES[work["dtype"] if shape[1:] else "float32"] for name, shape in shapes.items()
    }
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)

    writer = gguf.GGUFWriter(work["path"], "llama")
    describe(writer, config)
    for name, shape in shapes.items():
        dtype, stored = np.dtype(types[name][0]), types[name][1]
        size = int(np.prod(shape)) * dtype.itemsize
        writer.add_tensor_info(str(names.get_name(name, [".weight"])), shape, dtype, size, stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, shape in shapes.items():
        tensor = read(name, shape)
        if "q_proj" in name or "k_proj" in name:
            tensor = pair_neighbors(tensor, config.head_dim)
        writer.write_tensor_data(tensor.astype(types[name][0]))
    writer.close()


if __name__ == "__main__":
    main()
