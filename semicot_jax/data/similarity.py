"""Measures how similar texts are by their words. It needs no model, so `select` can use it too."""

import itertools
import re
import zlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster import vq

# In scripts that have no spaces, each character counts as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\d+|[^\W\d\u0e00-\u9fff]+|\w")
_ASCII_WORD = re.compile(r"[a-z_]+|[0-9]+")  # this finds the same words in ASCII, faster
_FEATURES = 1024


def words(text: str) -> list[str]:
    """Returns the words and numbers of a text, in lower case."""
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text.casefold())


def trigrams(text: str) -> tuple[set[tuple[str, ...]], float]:
    """Returns a text's distinct word trigrams, and the share of its trigrams that are repeats."""
    each = words(text)
    found: set[tuple[str, ...]] = set(zip(each, each[1:], each[2:], strict=False))
    return found, 1 - len(found) / (len(each) - 2) if found else 0.0


def overlap(first: set, second: set) -> float:
    """Returns the Jaccard index of two sets, or 0 if both are empty."""
    both = len(first & second)
    return both / (len(first) + len(second) - both or 1)


class Embedder:
    """Embeds texts as unit vectors of hashed TF-IDF, with the IDF weights of a corpus.

    The features are words and pairs of words, and all numbers count as the same word. The attribute
    `corpus` holds the vectors of the corpus itself.
    """

    def __init__(self, corpus: Sequence[str]) -> None:
        counts = np.array([_counts(text) for text in corpus]).reshape(-1, _FEATURES)
        idf = 1 + np.log((1 + len(counts)) / (1 + np.count_nonzero(counts, axis=0)))
        self._idf = idf.astype(np.float32)
        self.corpus: Float[np.ndarray, "N F"] = self._unit(counts)

    def __call__(self, text: str) -> Float[np.ndarray, " F"]:
        return self._unit(_counts(text))

    def _unit(self, counts: np.ndarray) -> np.ndarray:
        vectors = counts * self._idf
        return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _counts(text: str) -> np.ndarray:
    masked = ["0" if word.isdigit() else word for word in words(text)]
    features = [*masked, *map(" ".join, itertools.pairwise(masked))]
    slots = np.array([zlib.crc32(feature.encode()) % _FEATURES for feature in features], int)
    return np.bincount(slots, minlength=_FEATURES).astype(np.float32)


def k_means(
    vectors: Float[np.ndarray, "N F"], count: int, seed: int
) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
    """Returns each vector's cluster, of at most `count`, and its distance from that center."""
    distinct = np.unique(vectors, axis=0)
    first = np.random.default_rng(seed).permutation(distinct)[:count]
    return vq.vq(vectors, vq.kmeans(vectors, first)[0])
