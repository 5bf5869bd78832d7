"""Tables with which the devices detect the end of a chain, however its text was tokenized."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semicot_jax.model.tokenizer import Tokenizer

MATCHED = -1


class StopTables(NamedTuple):
    """The tables that the decode loop looks each sampled token up in.

    Attributes:
        known: Whether the tokenizer has each token. It is None if it has all that the model has.
        ends_turn: Whether each token is a stop token.
        ends_line: Whether each token's text contains a line break.
        transitions: The automaton that finds stop texts, as `transitions` returns it.
    """

    known: np.ndarray | None
    ends_turn: np.ndarray
    ends_line: np.ndarray
    transitions: np.ndarray


def stop_tables(tokenizer: Tokenizer, vocab_size: int, stop_texts: Sequence[str]) -> StopTables:
    """Returns the tables for a model whose embedding table has `vocab_size` rows."""
    pieces = (tokenizer.pieces + [""] * vocab_size)[:vocab_size]
    tokens = np.arange(vocab_size)
    return StopTables(
        known=tokens < tokenizer.size if tokenizer.size < vocab_size else None,
        ends_turn=np.isin(tokens, list(tokenizer.stop_tokens)),
        ends_line=np.array(["\n" in piece for piece in pieces]),
        transitions=transitions(pieces, stop_texts),
    )


def transitions(pieces: Sequence[str], stop_texts: Sequence[str]) -> np.ndarray:
    """Returns the table [state, token] of an automaton that finds stop texts in a token stream.

    A state is the longest start of a stop text that the text so far ends with, and 0 is the empty
    one. An entry is the next state, or `MATCHED`. `pieces` has the text of each token.
    """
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
