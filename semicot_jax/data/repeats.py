"""Finds and joins the lines that hold chains of the same question, as in a topped-up folder."""

import array
import collections
import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from semicot_jax.data.formats.joining import Line, file_of, join_top_ups
from semicot_jax.records import Sampled


class Repeats:
    """Records which question each line of a source belongs to. It keeps only hashes.

    Lines that ask the same are one question if they have the same id. Where ids only number lines
    or requests, they are also one question if each is in a file of its own. Within one file, a line
    is joined only with one that begins with its chains.
    """

    def __init__(self) -> None:
        self._lines = array.array("q")  # five numbers for each line, as `add` lists them
        self._chains = array.array("I")

    def add(self, line: Line) -> None:
        """Records the source's next line."""
        asked, question = hash(line.asked), line.sampled.question
        in_file, with_id = hash((asked, line.file)), hash((asked, str(question.id)))
        file = hash(file_of(question.origin))
        self._lines.extend((asked, in_file, with_id, file, len(self._chains)))
        self._chains.extend([hash(chain.text) & 0xFFFFFFFF for chain in line.sampled.chains])

    def count(self) -> int:
        """Returns how many of the lines so far belong to the question of an earlier one."""
        questions = self._questions()
        return len(questions) - len(np.unique(questions))

    def join(self, lines: Iterable[Line]) -> Iterator[Sampled]:
        """Given the recorded lines again, yields each question at the place of its last line.

        Its earlier lines wait in a temporary file, so that a large source needs little memory.
        """
        questions = self._questions()
        is_last = np.zeros(len(questions), bool)
        is_last[-1 - np.unique(questions[::-1], return_index=True)[1]] = True
        if is_last.all():
            yield from (line.sampled for line in lines)
            return
        separate_runs = self._has_separate_runs(questions)
        waiting: dict[int, list[int]] = collections.defaultdict(list)
        with tempfile.TemporaryFile() as file:

            def load(position: int) -> Sampled:
                file.seek(position)
                return pickle.load(file)

            for question, last, line in zip(questions, is_last, lines, strict=False):
                if last:
                    earlier = map(load, waiting.pop(question, ()))
                    yield join_top_ups([*earlier, line.sampled], separate_runs)
                else:
                    waiting[question].append(file.seek(0, os.SEEK_END))
                    pickle.dump(line.sampled, file)

    def _has_separate_runs(self, questions: np.ndarray) -> bool:
        """Returns whether two lines of a question have equally many chains, but different ones."""
        bounds = itertools.pairwise([*self._lines[4::5], len(self._chains)])
        first: dict[tuple[int, int], int] = {}
        for question, (start, end) in zip(questions.tolist(), bounds, strict=True):
            chains = hash(self._chains[start:end].tobytes())
            if first.setdefault((question, end - start), chains) != chains:
                return True
        return False

    def _questions(self) -> np.ndarray:
        """Returns a number for each line, which the lines of one question share."""
        asked, in_file, with_id, files, starts = np.array(self._lines, np.int64).reshape(-1, 5).T
        questions = np.where(np.isin(asked, asked[_is_repeated(in_file)]), with_id, asked)
        ends = np.append(starts[1:], len(self._chains))
        crowded = np.isin(questions, questions[_is_repeated(questions ^ files)])
        groups = collections.defaultdict(list)
        for line in np.flatnonzero(crowded).tolist():
            chains = self._chains[starts[line] : ends[line]].tobytes()
            groups[questions[line]].append((chains, line))
        for group in groups.values():
            # In this order, a line directly follows one that begins with its chains, if any does.
            longer, owner, owners = b"", -1, {}
            for chains, line in sorted(group, reverse=True):
                if owner < 0 or not longer.startswith(chains):
                    longer, owner = chains, line
                owners[line] = owner
            if _is_repeated(files[list(set(owners.values()))]).any():
                questions[list(owners)] = list(owners.values())
        return questions


def _is_repeated(values: np.ndarray) -> np.ndarray:
    _, group, size = np.unique(values, return_inverse=True, return_counts=True)
    return size[group] > 1
