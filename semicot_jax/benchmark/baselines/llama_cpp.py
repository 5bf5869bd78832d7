"""Times `llama-batched-bench`, with its prompt shared and its cache as precise as the weights.

That program knows one prompt only. It gets one of the mean length, shared by the chains of all
questions, and the other questions' own tokens are charged at the rate measured on that prompt. It
does no sampling (it computes the logits, then feeds random tokens), and does not time copying the
prompt to the chains. All this favors llama.cpp.

Its speed depends much on the build. conda-forge's x86 builds use no AVX outside their BLAS calls,
so one compiled for the machine is the harder peer.
"""

import hashlib
import json
import math
import re
import statistics
from pathlib import Path

from semicot_jax.benchmark.baselines.process import Limits, run, run_script
from semicot_jax.benchmark.baselines.work import PeerFailed, Timing, Workload
from semicot_jax.runtime.workers import cores

_MAX_CHAINS = 256  # LLAMA_MAX_SEQ
_CACHE_BLOCK = 256  # llama.cpp sizes caches in multiples of this many tokens
_TILE_ROWS = 64  # with fewer, flash attention on the CPU takes a far slower path
_TILE_GAIN = 3  # with that many, it reads a cached token about so much faster than plain attention
_TYPES = {"float32": "f32", "bfloat16": "bf16"}


def time_sampling(workload: Workload, program: str, limits: Limits, scratch: Path) -> Timing:
    chains = len(workload.prompts) * workload.num_chains
    if chains > _MAX_CHAINS:
        raise PeerFailed(f"llama.cpp decodes {_MAX_CHAINS} chains at most: use a smaller batch")
    program = program or "llama-batched-bench"
    build = re.search(r"version: (.*)", run([program, "--version"], limits).output)
    length = round(statistics.mean(map(len, workload.prompts)))
    steps = workload.new_tokens - 1  # a chain's first token comes from the prompt's logits
    options = {
        "--model": convert(workload, limits, scratch),
        "--threads": cores(),
        "--cache-type-k": _TYPES[workload.dtype],
        "--cache-type-v": _TYPES[workload.dtype],
        "--output-format": "jsonl",
        "-npp": length,
        # Its logger may lose the last line at exit, so a run of one step follows those that count.
        "-ntg": ",".join([*[str(steps)] * workload.repeats, "1"]),
        "-npl": chains,
    }
    flags = [str(word) for option in options.items() for word in option]
    devices = run([program, "--list-devices"], limits).output
    on_gpu = bool(re.search(r"^ +(?!BLAS)\w+: .*MiB free", devices, re.MULTILINE))
    finished = run([program, "-pps", *flags, *cache_flags(length, chains, steps, on_gpu)], limits)
    repeats = [each for each in finished.records if each["tg"] == steps][: workload.repeats]
    if len(repeats) != workload.repeats:
        raise PeerFailed("llama.cpp skipped the batch: use a newer build, or a smaller batch")
    distinct = workload.shared + sum(len(prompt) - workload.shared for prompt in workload.prompts)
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
    """The faster of llama.cpp's two caches for this work.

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


def convert(workload: Workload, limits: Limits, scratch: Path) -> Path:
    """The model as a GGUF file, written once. This Python converts it, and needs `gguf`."""
    folder = Path(workload.folder).resolve()
    work = {
        "folder": str(folder),
        "random_weights": workload.random_weights,
        "dtype": workload.dtype,
    }
    changed = sorted((file.name, file.stat().st_mtime_ns) for file in folder.glob("*"))
    path = scratch / f"{hashlib.sha256(json.dumps([work, changed]).encode()).hexdigest()[:16]}.gguf"
    if not path.exists():
        scratch.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")  # a killed conversion must not pass for a model
        run_script("write_gguf.py", work | {"path": str(partial)}, "", limits)
        partial.rename(path)
    return path
