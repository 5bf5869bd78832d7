"""Finds and joins the lines that hold chains of the same question, as in a topped-up folder."""

import array
import collections
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from semicot_jax.data.formats.joining import Line, join_top_ups
from semicot_jax.records import Sampled


class Repeats:
    """Records which question each line of a source belongs to, in 24 bytes for each line.

    Lines that ask the same are one question if they have the same id. Where ids only number lines
    or requests, they are also one question if each is in a file of its own.
    """

    def __init__(self) -> None:
        self._hashes = array.array("q")

    def add(self, line: Line) -> None:
        """Records the source's next line."""
        asked, name = hash(line.asked), str(line.sampled.question.id)
        self._hashes.extend((asked, hash((asked, line.file)), hash((asked, name))))

    def count(self) -> int:
        """Returns how many of the lines so far belong to the question of an earlier one."""
        questions = self._questions()
        return len(questions) - len(np.unique(questions))

    def join(self, lines: Iterable[Line]) -> Iterator[Sampled]:
        """Given the recorded lines again, yields each question at the place of its last line.

        Its earlier lines wait in a temporary file, so that a large source needs little memory.
        """
        questions = self._questions()
        if not self.count():
            yield from (line.sampled for line in lines)
            return
        is_last = np.zeros(len(questions), bool)
        is_last[-1 - np.unique(questions[::-1], return_index=True)[1]] = True
        waiting: dict[int, list[int]] = collections.defaultdict(list)
        with tempfile.TemporaryFile() as file:

            def load(position: int) -> Sampled:
                file.seek(position)
                return pickle.load(file)

            for question, last, line in zip(questions, is_last, lines, strict=False):
                if last:
                    yield join_top_ups([*map(load, waiting.pop(question, ())), line.sampled])
                else:
                    waiting[question].append(file.seek(0, os.SEEK_END))
                    pickle.dump(line.sampled, file)

    def _questions(self) -> np.ndarray:
        """Returns a number for each line, which the lines of one question share."""
        asked, in_file, with_id = np.array(self._hashes, np.int64).reshape(-1, 3).T
        _, group, size = np.unique(in_file, return_inverse=True, return_counts=True)
        return np.where(np.isin(asked, asked[size[group] > 1]), with_id, asked)
