"""Retrieves worked examples of `data.open` that resemble a job's questions, as SWIFT does."""

from collections.abc import Collection, Sequence

import numpy as np

from semicot_jax.answers import Task
from semicot_jax.data.drills import drills
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.data.generated import with_choices
from semicot_jax.data.similarity import Embedder
from semicot_jax.data.splits import normalized
from semicot_jax.records import Question
from semicot_jax.settings import Data

_DRILLS = 4096
_MOST_QUERIES = 256


def retrieve(
    data: Data, task: Task, queries: Sequence[Question], taken: Collection[str], count: int
) -> list[Question]:
    """Returns `count` examples: the nearest to each query, then the second nearest, and so on.

    An example whose normalized text is in `taken` is left out, so no test question is retrieved.
    """
    if data.open == "drills":
        corpus = drills(_DRILLS, data.difficulty, 0)
        corpus = [*map(with_choices, corpus)] if task.name == "choice" else corpus
    else:
        corpus = read_questions(data.open, data.columns.given, data.encoding)
    corpus = [each for each in corpus if normalized(each.require_worked()) not in taken]
    embed = Embedder([example.text for example in corpus])
    similarity = np.stack([embed.corpus @ embed(query.text) for query in queries[:_MOST_QUERIES]])
    ranked = np.argsort(-similarity.round(5), axis=1, kind="stable")[:, :count].T
    chosen = list(dict.fromkeys(ranked.flatten().tolist()))[:count]
    return [task.with_answer_line(corpus[index]) for index in chosen]
