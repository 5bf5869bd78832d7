"""Finds the class of each example, and chooses demonstrations that cover the classes."""

import collections
import operator
from collections.abc import Callable, Sequence

from semicot_jax.answers import Task
from semicot_jax.labeling.written import has_chain, source_of
from semicot_jax.records import Question

ClassOf = Callable[[Question], str]


def class_finder(
    task: Task, questions: Sequence[Question], answer: Callable[[Question], str | None]
) -> ClassOf | None:
    """Returns a function that gives an example's class, or None if the questions share no classes.

    The letter of a choice is only a position. So choices are classes only if every question has
    the same ones, in any order, and the class is then the text of the choice.

    Args:
        task: The task.
        questions: The questions that the function will be given.
        answer: Returns the canonical answer of one of them.
    """
    if not (task.classes and len(questions) > 1):
        return None
    offered = operator.attrgetter("choices") if task.name == "choice" else task.classes
    first = offered(questions[0])
    if any(each is not first and {*each} != {*first} for each in map(offered, questions)):
        return None
    if task.name != "choice":
        return lambda question: answer(question) or ""
    letters = {letter: place for place, letter in enumerate(task.classes(questions[0]))}

    def choice_of(question: Question) -> str:
        letter = answer(question) or ""
        return question.choices[letters[letter]] if letter in letters else letter

    return choice_of if first else None


def covering(
    examples: Sequence[Question], class_of: ClassOf, count: int, limit: int
) -> list[Question]:
    """Returns up to `count` demonstrations, of as many classes as possible.

    The examples are searched in order, and no further than is needed, because none that was
    searched can calibrate. The search ends once it can fill the prompt with chains that cover the
    classes. After `limit` examples, it goes on only until it has met the missing classes.
    """
    wanted = min(count, len({class_of(example) for example in examples}))
    met: set[str] = set()
    chains: collections.Counter[str] = collections.Counter()
    end = 0
    for example in examples:
        is_complete = chains.total() >= count and len(chains) >= wanted
        if is_complete or (end >= limit and len(met) >= wanted):
            break
        end += 1
        met.add(class_of(example))
        chains.update([class_of(example)] * has_chain(example))
    return _interleaved(_best(examples[:end], class_of, count), class_of)


def _best(examples: Sequence[Question], class_of: ClassOf, count: int) -> list[Question]:
    """Returns the best example of each class, and then further chains, as evenly as possible."""
    ranked = sorted(examples, key=source_of)
    turns = _turns(ranked, class_of)
    firsts = [example for example in ranked if not turns[example.id]]
    others = [example for example in ranked if turns[example.id] and has_chain(example)]
    others.sort(key=lambda example: (source_of(example), turns[example.id]))
    return [*firsts, *others][:count]


def _interleaved(shown: Sequence[Question], class_of: ClassOf) -> list[Question]:
    """Lets the classes take turns, and ends with one of each, since models copy the last labels."""
    turns = _turns(shown, class_of)
    order = {name: place for place, name in enumerate(dict.fromkeys(map(class_of, shown)))}
    return sorted(shown, key=lambda example: (turns[example.id], order[class_of(example)]))[::-1]


def _turns(examples: Sequence[Question], class_of: ClassOf) -> dict[str | int, int]:
    """Returns, by id, how many examples of the same class precede each example."""
    seen: collections.Counter[str] = collections.Counter()
    turns = {}
    for example in examples:
        turns[example.id] = seen[class_of(example)]
        seen[class_of(example)] += 1
    return turns
