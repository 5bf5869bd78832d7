"""Times transformers' `generate`, with as much prompt sharing as its cache allows.

The shared prefix is prefilled once and each question once. The cache is then copied to K rows,
because attention has no way to read one copy from several. Those rows are a static cache: the
default one is copied whole at every step. Nothing is compiled.
"""

import inspect
import json
import sys
import time
from typing import Any

import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The keyword was renamed during transformers 5.
_RENAMED = "cache" in inspect.signature(transformers.LlamaModel.forward).parameters
CACHE = "cache" if _RENAMED else "past_key_values"


def load(work: dict[str, Any]) -> Any:
    options = {"dtype": getattr(torch, work["dtype"]), "attn_implementation": "sdpa"}
    auto: Any = transformers.AutoModelForCausalLM
    if work["random_weights"]:
        config = transformers.AutoConfig.from_pretrained(work["folder"])
        with torch.device(DEVICE):
            model = auto.from_config(config, **options)
    else:
        model = auto.from_pretrained(work["folder"], **options).to(DEVICE)
    # This drops the model's penalties and its stop tokens, so every chain runs to its full length.
    model.generation_config = transformers.GenerationConfig(disable_compile=True)
    return model.eval()


def prefill(model: Any, work: dict[str, Any]) -> dict[str, Any]:
    """Returns the inputs of `generate`, with all but each prompt's last token in the cache."""
    prompts, num_chains = work["prompts"], work["num_chains"]
    width = max(map(len, prompts))
    shared = min(work["shared"], min(map(len, prompts)) - 1) if len(prompts) > 1 else 0

    def padded(row: list[int]) -> list[int]:
        """Pads between the prefix and the question, so that both line up across rows."""
        return row[:shared] + [0] * (width - len(row)) + row[shared:]

    tokens = torch.tensor([padded(prompt) for prompt in prompts], device=DEVICE)
    mask = torch.tensor([padded([1] * len(prompt)) for prompt in prompts], device=DEVICE)
    cache = transformers.DynamicCache()
    cached: dict[str, Any] = {CACHE: cache, "use_cache": True}
    if shared:
        model.base_model(tokens[:1, :shared], **cached)
        cache.batch_repeat_interleave(len(prompts))
    if shared < width - 1:
        model.base_model(
            tokens[:, shared:-1],
            attention_mask=mask[:, :-1],
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, shared:-1],
            **cached,
        )
    static = transformers.StaticCache(model.config, max_cache_len=width + work["new_tokens"])
    for index, (keys, values, *_) in enumerate(cache):
        static.update(
            keys.repeat_interleave(num_chains, 0), values.repeat_interleave(num_chains, 0), index
        )
    return {
        "input_ids": tokens.repeat_interleave(num_chains, 0),
        "attention_mask": mask.repeat_interleave(num_chains, 0),
        CACHE: static,
    }


def now() -> float:
    """Returns the time, once the device has finished its work."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


@torch.inference_mode()
def sample(model: Any, work: dict[str, Any]) -> dict[str, Any]:
    """Samples the batch once, and returns the chains and the seconds of prefill and decoding."""
    choice = {"do_sample": True, "temperature": float(work["temperature"]), "top_k": 0}
    start = now()
    inputs = prefill(model, work)
    prefilled = now()
    tokens = model.generate(
        **inputs, **(choice if work["temperature"] else {}), max_new_tokens=work["new_tokens"]
    )
    return {
        "prefill": prefilled - start,
        "decode": now() - prefilled,
        "chains": tokens[:, inputs["input_ids"].shape[1] :].tolist(),
        "version": f"transformers {transformers.__version__}, torch {torch.__version__}, {DEVICE}",
    }


def main() -> None:
    work = json.load(sys.stdin)
    transformers.logging.disable_progress_bar()
    model = load(work)
    short = [prompt[-4:] for prompt in work["prompts"]]
    sample(model, work | {"prompts": short, "shared": 0, "new_tokens": 2})  # warm-up
    for _ in range(work["repeats"]):
        print(json.dumps(sample(model, work)), flush=True)


if __name__ == "__main__":
    main()
