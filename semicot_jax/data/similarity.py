"""How alike texts are, by their words. It needs no model, so `select` can use it too."""

import itertools
import re
import zlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster import vq

# Scripts without spaces count by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\d+|[^\W\d\u0e00-\u9fff]+|\w")
_FEATURES = 1024


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def trigrams(text: str) -> tuple[set[tuple[str, ...]], float]:
    """Its runs of three words, and its repetition: the share of them that came before."""
    each = words(text)
    runs: set[tuple[str, ...]] = set(zip(each, each[1:], each[2:], strict=False))
    return runs, 1 - len(runs) / (len(each) - 2) if runs else 0.0


def overlap(first: set, second: set) -> float:
    """Jaccard's index."""
    both = len(first & second)
    return both / (len(first) + len(second) - both or 1)


class Embedder:
    """Hashed TF-IDF of words and word pairs, numbers masked, with the weights of a corpus."""

    def __init__(self, corpus: Sequence[str]) -> None:
        counts = np.array([_counts(text) for text in corpus]).reshape(-1, _FEATURES)
        rarity = 1 + np.log((1 + len(counts)) / (1 + np.count_nonzero(counts, axis=0)))
        self._rarity = rarity.astype(np.float32)
        self.corpus: Float[np.ndarray, "N F"] = self._unit(counts)

    def __call__(self, text: str) -> Float[np.ndarray, " F"]:
        return self._unit(_counts(text))

    def _unit(self, counts: np.ndarray) -> np.ndarray:
        vectors = counts * self._rarity
        return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _counts(text: str) -> np.ndarray:
    masked = ["0" if word.isdigit() else word for word in words(text)]
    features = [*masked, *map(" ".join, itertools.pairwise(masked))]
    slots = np.array([zlib.crc32(feature.encode()) % _FEATURES for feature in features], int)
    return np.bincount(slots, minlength=_FEATURES).astype(np.float32)


def k_means(
    vectors: Float[np.ndarray, "N F"], count: int, seed: int
) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
    """Each vector's cluster, of at most `count`, and its distance from that cluster's center."""
    distinct = np.unique(vectors, axis=0)
    first = np.random.default_rng(seed).permutation(distinct)[:count]
    return vq.vq(vectors, vq.kmeans(vectors, first)[0])
