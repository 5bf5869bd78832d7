"""Finds the chains that greedy decoding repeats. Their agreement is no evidence of an answer."""

import dataclasses
import json

from semicot_jax.data.formats import files, requests
from semicot_jax.data.formats.joining import LONG_CHAIN
from semicot_jax.records import Sampled

_NEARLY_ALL = 0.9
_FEWEST = 5  # fewer questions with long chains say too little about the sampler


class CopyCount:
    """Counts the questions with identical chains, among those whose temperature is unknown."""

    def __init__(self) -> None:
        self._identical = self._questions = self._identical_long = self._long = 0

    def add(self, sampled: Sampled) -> None:
        """Counts a question, if it has chains to compare."""
        texts = [chain.text for chain in sampled.chains if chain.text and chain.greedy is None]
        if len(texts) > 1:
            identical, long = texts.count(texts[0]) == len(texts), len(texts[0]) >= LONG_CHAIN
            self._questions += 1
            self._identical += identical
            self._long += long
            self._identical_long += identical and long

    @property
    def looks_greedy(self) -> bool:
        """Whether the chains are identical on nearly every question, even where they are long."""
        return self._identical >= _NEARLY_ALL * self._questions and self._identical_long >= max(
            _FEWEST, _NEARLY_ALL * self._long
        )


def without_copies(sampled: Sampled, greedy: bool) -> Sampled:
    """Keeps the first of each greedy chain. `greedy` applies to chains that do not say."""
    seen: set[str] = set()
    kept = []
    for chain in sampled.chains:
        if chain.text and (greedy if chain.greedy is None else chain.greedy):
            if chain.text in seen:
                continue
            seen.add(chain.text)
        kept.append(chain)
    if not seen:
        return sampled
    copies = sampled.planned - len(kept)  # the chains that an early stop saved would be copies too
    return dataclasses.replace(sampled, chains=tuple(kept), early_stop=None, copies=copies)


def stored_greedily(source: str) -> bool | None:
    """Returns whether a workdir's chains are greedy by their recipe, or None for other sources.

    `source` is the folder, or names files in it.
    """
    if source.startswith(("hf:", "tfds:")):
        return None
    path = files.to_path(source)
    recipe = (path if path.is_dir() else path.parent) / "recipe.json"
    try:
        stored = json.loads(recipe.read_text())
        settings = {name: stored[f"sampling.{name}"] for name in ("temperature", "top_k")}
    except (OSError, ValueError, LookupError, TypeError):  # none, or another program's
        return None
    return requests.is_greedy(settings)
