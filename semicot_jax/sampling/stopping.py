"""Tables with which the device notices the end of a chain, however the text was tokenized."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semicot_jax.model.tokenizer import Tokenizer

MATCHED = -1


class StopTables(NamedTuple):
    """Indexed by token."""

    known: np.ndarray | None  # where the embedding table has more rows than there are tokens
    ends_turn: np.ndarray
    ends_line: np.ndarray
    transitions: np.ndarray  # [state, token] → state or MATCHED; a state is a stop text's prefix


def stop_tables(tokenizer: Tokenizer, vocab_size: int, stop_texts: Sequence[str]) -> StopTables:
    pieces = (tokenizer.pieces + [""] * vocab_size)[:vocab_size]
    tokens = np.arange(vocab_size)
    return StopTables(
        known=tokens < tokenizer.size if tokenizer.size < vocab_size else None,
        ends_turn=np.isin(tokens, list(tokenizer.stop_tokens)),
        ends_line=np.array(["\n" in piece for piece in pieces]),
        transitions=transitions(pieces, stop_texts),
    )


def transitions(pieces: Sequence[str], stop_texts: Sequence[str]) -> np.ndarray:
    prefixes = sorted({"", *(text[:n] for text in stop_texts for n in range(len(text)))}, key=len)
    starts = {text[0] for text in stop_texts}
    letters = set("".join(stop_texts))
    table = np.zeros((len(prefixes), len(pieces)), np.int8)
    for token, piece in enumerate(pieces):
        if piece and piece[0] not in letters and starts.isdisjoint(piece):
            continue  # it can neither extend a match nor begin one
        for state, prefix in enumerate(prefixes):
            seen = prefix + piece
            if any(text in seen for text in stop_texts):
                table[state, token] = MATCHED
            elif not starts.isdisjoint(seen):
                table[state, token] = max(i for i, p in enumerate(prefixes) if seen.endswith(p))
    return table
