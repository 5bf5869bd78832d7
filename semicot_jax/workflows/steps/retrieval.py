"""Open worked examples that resemble the task's questions, as SWIFT retrieves them."""

from collections.abc import Collection, Sequence

import numpy as np

from semicot_jax.consensus.similarity import Embedder
from semicot_jax.data.drills import drills
from semicot_jax.data.generated import with_choices
from semicot_jax.data.sources import read_questions
from semicot_jax.data.splits import normalized
from semicot_jax.records import Question
from semicot_jax.settings import Data
from semicot_jax.workflows.steps.examples import checked, with_answer_line
from semicot_jax.workflows.steps.questions import columns

_DRILLS = 4096
_QUERIES = 256


def retrieve(
    data: Data, queries: Sequence[Question], taken: Collection[str], count: int
) -> list[Question]:
    """Each query takes its nearest example in turn. None is a copy of a `taken` question."""
    if data.open == "drills":
        corpus = drills(_DRILLS, data.difficulty, 0)
        corpus = [*map(with_choices, corpus)] if data.answer_type == "choice" else corpus
    else:
        corpus = read_questions(data.open, columns(data))
    corpus = [example for example in map(checked, corpus) if normalized(example) not in taken]
    embed = Embedder([example.text for example in corpus])
    likeness = np.stack([embed.corpus @ embed(query.text) for query in queries[:_QUERIES]])
    ranked = np.argsort(-likeness.round(5), axis=1, kind="stable")[:, :count].T
    chosen = list(dict.fromkeys(ranked.flatten().tolist()))[:count]
    return [with_answer_line(corpus[index], data.answer_type) for index in chosen]
