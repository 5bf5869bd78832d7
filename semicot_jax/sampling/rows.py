"""The state of the chains being decoded, as one int32 table that crosses to the devices whole.

Letters: A replicas, R rows per replica, B tokens per page.
"""

import enum
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

REPLY_TOKENS = 24  # the limit of a follow-up's reply
_SCALARS = 7


class Status(enum.IntEnum):
    FREE = 0
    LIVE = 1
    STOP = 2
    NEW_QUESTION = 3
    LENGTH = 4
    HELD = 5  # has ended, and keeps its cache until the host knows whether to follow it up


class Rows(NamedTuple):
    """Columns of the table, [A R ...]. On the host they are views, so writing one edits it."""

    status: Any
    token: Any  # the next input
    position: Any  # of that input
    drawn: Any  # tokens drawn for the chain, or for the reply
    cue_step: Any  # -1, or the steps taken since the follow-up began
    stop_state: Any
    shared: Any  # tokens of the prefix that the row's prompt begins with
    key: Any  # [A R 2], the bits of a threefry key
    cached: Any  # [A R B], the position that each slot of the row's newest page holds, or -1
    tokens: Any  # [A R B], drawn at each slot in this call, or -1
    logprobs: Any  # [A R B], the bits of their float32 log-probabilities


def empty_table(replicas: int, rows: int, page: int) -> np.ndarray:
    table = np.zeros((replicas, rows, _SCALARS + 2 + 3 * page), np.int32)
    columns(table).cached[:] = columns(table).tokens[:] = -1
    return table


def columns(table: Any) -> Rows:
    first, page = _SCALARS + 2, (table.shape[-1] - _SCALARS - 2) // 3
    scalars = [table[..., column] for column in range(_SCALARS)]
    slots = [table[..., first + part * page : first + (part + 1) * page] for part in range(3)]
    return Rows._make([*scalars, table[..., _SCALARS:first], *slots])


def as_table(rows: Rows) -> Int[Array, "A R columns"]:
    return jnp.concatenate([jnp.atleast_3d(column) for column in rows], -1)
