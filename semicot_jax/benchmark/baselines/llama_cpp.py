"""Times `llama-batched-bench`, with a shared prompt and a KV cache in the weights' precision.

That program takes only one prompt. It gets one of the mean length, shared by the chains of all
questions, and the other questions' own tokens are charged at the rate measured on that prompt. It
does no sampling (it computes the logits, then feeds random tokens), and does not time copying the
prompt to the chains. All this favors llama.cpp.

Its speed depends much on the build. conda-forge's x86 builds use no AVX outside their BLAS calls,
so one compiled for the machine is the stronger baseline.
"""

import hashlib
import json
import math
import re
import statistics
from pathlib import Path

from semicot_jax.benchmark.baselines.process import Limits, run, run_script
from semicot_jax.benchmark.baselines.work import BaselineFailed, Timing, Workload
from semicot_jax.runtime.workers import cores

_MAX_CHAINS = 256  # LLAMA_MAX_SEQ
_CACHE_BLOCK = 256  # llama.cpp sizes caches in multiples of this many tokens
_TILE_ROWS = 64  # with fewer rows, flash attention on the CPU takes a far slower path
_TILE_GAIN = 3  # with enough rows, it reads the cache this many times as fast as plain attention
_TYPES = {"float32": "f32", "bfloat16": "bf16"}


def time_sampling(work: Workload, program: str, limits: Limits, scratch: Path) -> Timing:
    """Converts the model if necessary, and times llama.cpp on the batch."""
    chains = len(work.prompts) * work.num_chains
    if chains > _MAX_CHAINS:
        raise BaselineFailed(f"llama.cpp decodes {_MAX_CHAINS} chains at most: use a smaller batch")
    program = program or "llama-batched-bench"
    build = re.search(r"version: (.*)", run([program, "--version"], limits).output)
    length = round(statistics.mean(map(len, work.prompts)))
    steps = work.new_tokens - 1  # a chain's first token comes from the prompt's logits
    options = {
        "--model": convert(work, limits, scratch),
        "--threads": cores(),
        "--cache-type-k": _TYPES[work.dtype],
        "--cache-type-v": _TYPES[work.dtype],
        "--output-format": "jsonl",
        "-npp": length,
        # Its logger may lose the last line at exit, so a one-step run follows the timed ones.
        "-ntg": ",".join([*[str(steps)] * work.repeats, "1"]),
        "-npl": chains,
    }
    flags = [str(word) for option in options.items() for word in option]
    devices = run([program, "--list-devices"], limits).output
    on_gpu = bool(re.search(r"^ +(?!BLAS)\w+: .*MiB free", devices, re.MULTILINE))
    finished = run([program, "-pps", *flags, *cache_flags(length, chains, steps, on_gpu)], limits)
    repeats = [each for each in finished.records if each["tg"] == steps][: work.repeats]
    if len(repeats) != work.repeats:
        raise BaselineFailed("llama.cpp skipped the batch: use a newer build, or a smaller batch")
    distinct = work.shared + sum(len(prompt) - work.shared for prompt in work.prompts)
    prefill = [repeat["t_pp"] * distinct / length for repeat in repeats]
    decode = [repeat["t_tg"] for repeat in repeats]
    return Timing(
        version=f"llama.cpp {build[1] if build else 'of an unknown version'}",
        tokens=repeats[0]["pl"] * (repeats[0]["tg"] + 1),
        seconds=[sum(parts) for parts in zip(prefill, decode, strict=True)],
        peak_bytes=finished.peak_bytes,
        prefill_seconds=prefill,
        decode_seconds=decode,
    )


def cache_flags(length: int, chains: int, steps: int, on_gpu: bool) -> list[str]:
    """Returns the flags that choose the faster of llama.cpp's two KV caches for this work.

    The unified one holds the prompt once, but each chain's attention then also runs over the tokens
    of all other chains, masked. That pays only while the prompt is a large part of the cache.
    """
    unified_reads, separate_reads = length + chains * steps / 2, length + steps / 2
    unified = unified_reads < _TILE_GAIN * separate_reads and (on_gpu or chains >= _TILE_ROWS)
    streams, tokens = (1, length + chains * steps) if unified else (chains, length + steps + 1)
    return [
        "--kv-unified" if unified else "--no-kv-unified",
        *("--flash-attn", "on" if unified or on_gpu else "off"),
        *("--ctx-size", str(streams * _CACHE_BLOCK * math.ceil(tokens / _CACHE_BLOCK))),
    ]


def convert(work: Workload, limits: Limits, scratch: Path) -> Path:
    """Returns the model's GGUF file in `scratch`, and writes it if it is not there.

    The conversion runs in this Python, which needs the package `gguf`.
    """
    folder = Path(work.folder).resolve()
    spec = {"folder": str(folder), "random_weights": work.random_weights, "dtype": work.dtype}
    changed = sorted((file.name, file.stat().st_mtime_ns) for file in folder.glob("*"))
    path = scratch / f"{hashlib.sha256(json.dumps([spec, changed]).encode()).hexdigest()[:16]}.gguf"
    if not path.exists():
        scratch.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")  # a killed conversion must leave no GGUF file
        run_script("write_gguf.py", spec | {"path": str(partial)}, "", limits)
        partial.rename(path)
    return path
