"""Times our training step as PyTorch users write it: a transformers model, run eagerly.

A step has next-token cross-entropy on every position, gradient clipping and fused AdamW. As in our
trainer, trained weights are float32, and frozen weights and matrix products take the given
precision.
"""

import json
import sys
import time
from typing import Any

import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Adapted(torch.nn.Module):
    """A linear layer with a LoRA adapter. It computes W x + B A x, with W frozen."""

    def __init__(self, frozen: torch.nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = torch.nn.Linear(frozen.in_features, rank, bias=False, device=DEVICE)
        self.up = torch.nn.Linear(rank, frozen.out_features, bias=False, device=DEVICE)
        torch.nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.frozen(x) + self.up(self.down(x))


def add_adapters(model: Any, rank: int) -> None:
    """Freezes the model, and adds a LoRA adapter to every linear map in its layers."""
    model.requires_grad_(False)
    for parent in list(model.base_model.layers.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, Adapted(child, rank))


def load(work: dict[str, Any]) -> Any:
    dtype = getattr(torch, work["dtype"]) if work["lora_rank"] else torch.float32
    options = {"dtype": dtype, "attn_implementation": "sdpa"}
    auto: Any = transformers.AutoModelForCausalLM
    if work["random_weights"]:
        config = transformers.AutoConfig.from_pretrained(work["folder"])
        with torch.device(DEVICE):
            model = auto.from_config(config, **options)
    else:
        model = auto.from_pretrained(work["folder"], **options).to(DEVICE)
    if work["lora_rank"]:
        add_adapters(model, work["lora_rank"])
    if work["remat"]:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    return model.train()


def main() -> None:
    work = json.load(sys.stdin)
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    model = load(work)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-5, weight_decay=0.0, fused=True)

    def step(tokens: torch.Tensor) -> None:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=work["dtype"] == "bfloat16"):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for the device

    tokens = torch.randint(model.config.vocab_size, (work["rows"], work["length"]), device=DEVICE)
    step(tokens)  # the untimed first step picks kernels and reserves memory
    version = f"torch {torch.__version__}, transformers {transformers.__version__}, {DEVICE}"
    for _ in range(work["repeats"]):
        start = time.perf_counter()
        step(tokens)
        print(json.dumps({"seconds": time.perf_counter() - start, "version": version}), flush=True)


if __name__ == "__main__":
    main()
