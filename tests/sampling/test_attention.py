import types

import jax
import numpy as np
import pytest
from scipy import special

from semicot_jax.model.attention import KV
from semicot_jax.sampling.decode import Layout, shared_attention
from tests import tiny

P, Q, K, S, T, N, G, H = 6, 2, 3, 4, 5, 2, 2, 8


@pytest.mark.parametrize(("window", "cap"), [(100, None), (7, 2.0)])
def test_shared_attention_equals_naive_attention(window, cap):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    cells = np.array([4, 0, 5, 2])  # some chains have finished, and the rest are in no order
    rows, slot, lengths = len(cells), 2, np.array([4, 1])
    prefix = KV(normal(N, P, H), normal(N, P, H))
    questions = KV(normal(Q, N, S, H), normal(Q, N, S, H))
    own = KV(normal(rows, N, T, H), normal(rows, N, T, H))
    q, new = normal(1, rows, N, G, H), (normal(1, rows, N, H), normal(1, rows, N, H))
    starts = P - 1 + lengths[cells // K]
    cached = (
        np.array([*range(P - 1), -1]),
        np.where(np.arange(S) < lengths[:, None], P - 1 + np.arange(S), -1),
        np.where(np.arange(T) <= slot, starts[:, None] + np.arange(T), -1),
    )
    grid = np.zeros(Q * K, int)
    grid[cells] = range(rows)
    layout = Layout((starts + slot)[None], cells[None], grid.reshape(1, Q, K), slot, cached)
    decoder = types.SimpleNamespace(
        mesh=tiny.one_device(), arch=types.SimpleNamespace(score_cap=cap)
    )
    attention = jax.jit(lambda *arrays: shared_attention(decoder, window, *arrays))
    out, _ = attention((prefix, questions, own), layout, q, *new)

    for row, question in enumerate(cells // K):
        keys, values = (
            np.concatenate(
                [
                    a[:, : P - 1],
                    b[question, :, : lengths[question]],
                    c[row, :, :slot],
                    d[0, row, :, None],
                ],
                axis=1,
            )[:, -window:]
            for a, b, c, d in zip(prefix, questions, own, new, strict=True)
        )
        scores = np.einsum("ngh,nth->ngt", q[0, row], keys)
        scores = cap * np.tanh(scores / cap) if cap else scores
        expected = np.einsum("ngt,nth->ngh", special.softmax(scores, -1), values)
        np.testing.assert_allclose(out[0, row], expected, atol=1e-5)
