"""Makes a task read, ask for and write its answers in a format."""

import dataclasses
import functools
import re
import string
from typing import get_args

from semicot_jax.answers import guard
from semicot_jax.answers.formats.format import PLACEHOLDER, AnswerFormat, Occurrence, split_thought
from semicot_jax.answers.formats.json_object import JsonFormat
from semicot_jax.answers.parsing.json_reply import is_json, unpack_json
from semicot_jax.answers.parsing.markers import Statement, find_statements
from semicot_jax.answers.parsing.prose import UNUSABLE
from semicot_jax.answers.parsing.retractions import goes_on, retraction_end
from semicot_jax.answers.parsing.scope import is_unfinished_thought, own_scope
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.answers.prompts import without_closing_value
from semicot_jax.answers.task import Task
from semicot_jax.records import AnswerType, Chain, Question

SHOWN_PLACEHOLDER = "YOUR_ANSWER"  # what the model is shown in place of {answer}

_ECHO = re.compile(
    r"""\W{0,3}your[ _](?:final[ _])?(?:answer|label)\b.* | \.{3} | …
      | (?:[<{\[]{1,2}|\$)(?:final[ _])?(?:answer|label|category|class)[>}\]]{0,2}(?:\W.*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_ECHO_BEFORE_VALUE = re.compile(rf"{SHOWN_PLACEHOLDER}(?: ?[:=] *(?=\S)| (?=\d))")
_JOINT = re.compile(r"(?:[\s$*,]|\\[()]|or|and){0,12}")
_NEXT_QUESTION = re.compile(r"\n[ \t#*]{0,8}(?:Q|Question|User|Human)\*{0,2}:")
# A last sentence that only states the answer. One with a calculation or a reason says more.
_ANSWER_SENTENCE = re.compile(
    r"""(?:\A|(?<=[.!?\n]))[ \t*]{0,8}
        (?: (?:(?:so|thus|therefore|hence),?\ )?(?:the\ )?(?:final\ |correct\ )?answer(?:\ is|:)
          | \#{4} )
        (?![^\n]*(?:=|\b(?:because|since)\b))(?:[ *:]{0,8}[^\s*:]++){1,4}\**\Z
      | <answer>[^\n]{0,200}</answer>\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_MAX_VALUES = 8  # so that a chain that repeats the marker takes no longer to read
_MAX_WORDS = 4  # of a value that is no sentence
_STATED = "<answer>x</answer>"
_WORD = re.compile(r"\w")
_FINISHED = re.compile(r"[.!?。][\"'”*)]*\Z")


def formatted(task: Task, answer_format: AnswerFormat) -> Task:
    """Returns the task with the format as its first rule for reading, its cue and its ending."""
    own = _Formatted(task, answer_format)
    return dataclasses.replace(
        task,
        read_answer=own.read_answer,
        own_part=own.own_part,
        needs_follow_up=own.needs_follow_up,
        end_with_answer=own.end_with_answer,
        cue=answer_format.cue,
        other_type=own.other_type if task.other_type else None,
    )


@functools.lru_cache(maxsize=4)  # the reader and the audit ask for the same chain in turn
def _find(answer_format: AnswerFormat, chain: str) -> tuple[Occurrence, ...]:
    return tuple(answer_format.find(split_chain(chain).visible))


def _statement() -> Statement:
    return next(find_statements(_STATED))


def _after_retraction(rest: str) -> str | None:
    """If the text after an answer calls that answer wrong, returns what follows those words."""
    end = retraction_end(_STATED + rest, _statement())
    return None if end is None else rest[end - len(_STATED) :]


def _may_be_prose(text: str, found: Occurrence) -> bool:
    """Returns whether a marker may be there by chance, or may head the working."""
    is_heading = len(found.value.split()) > _MAX_WORDS and _WORD.search(text, found.end)
    return found.in_sentence or bool(is_heading)


@dataclasses.dataclass(frozen=True)
class _Formatted:
    """The functions of a `Task` with a format, which are built on those of `task`."""

    task: Task
    format: AnswerFormat

    def read_answer(self, chain: Chain, question: Question) -> str | None:
        chain = dataclasses.replace(chain, text=_ECHO_BEFORE_VALUE.sub("", chain.text))
        text, found = self._own(chain.text, question)
        if not found or self._is_withheld(text):
            return self.task.read_answer(self._without_echoes(chain), question)
        if is_unfinished_thought(chain, own_scope(chain.text, question)):
            return None
        if chain.truncated and not found[-1].complete and chain.text.endswith(text):
            # A model that loops is cut off while it repeats an answer that it has already given.
            cut = found.pop().value
            if not (found and found[-1].value.startswith(cut)):
                return None
        if (rest := _after_retraction(split_chain(text).visible[found[-1].end :])) is not None:
            return self.task.read_answer(dataclasses.replace(chain, text=rest), question)
        for end in range(len(found), max(0, len(found) - _MAX_VALUES), -1):
            answer = self._vote(dataclasses.replace(chain, text=text), found[:end], question)
            if answer is not None or not _may_be_prose(text, found[end - 1]):
                break
        # A user's reader may need the whole chain.
        if answer is None and (_may_be_prose(text, found[end - 1]) or not self._is_built_in):
            return self.task.read_answer(self._without_echoes(chain), question)
        return answer or None

    def needs_follow_up(self, text: str, question: Question) -> bool:
        chain, (own, found) = Chain(text), self._own(text, question)
        if found and not (_may_be_prose(own, found[-1]) and not self.read_answer(chain, question)):
            return False
        return self.task.needs_follow_up(self._without_echoes(chain).text, question)

    def other_type(self, chain: Chain, question: Question) -> str | None:
        assert self.task.other_type
        if (found := self._own(chain.text, question)[1]) and self._is_built_in:
            chain = dataclasses.replace(chain, text=f"The answer is {found[-1].value}")
        return self.task.other_type(chain, question)

    def own_part(self, text: str, question: Question) -> str:
        """Returns the chain's own part, in the whole format if it has an answer.

        A chain that is kept becomes a demonstration and a training example, so it must show the
        format even if a follow-up only began it, or if the model stated its answer otherwise.
        """
        question = question.without_gold()
        own, found = self._own(text, question)
        own = own.rstrip()
        if found and _after_retraction(own[found[-1].end :]) is not None:
            return own
        # Without its finish reason, a chain that ends within a sentence may have been cut off.
        chain = Chain(f"{own}\n", None if _FINISHED.search(own) else "length")
        answer = self.read_answer(chain, question)
        if answer is None and (found or self.task.classes):
            answer = self.read_answer(Chain(own, "stop"), question)
        if answer is None:
            return own
        cleaned, found = self._own(self._without_echoes(Chain(own)).text.strip(), question)
        if found and self._read(found[-1].value, question, cleaned, found[-1]) == answer:
            return self._completed(cleaned, found[-1])
        completed = self._rendered(cleaned, None, answer)
        # A user's reader may need the words that the format would replace.
        return completed if self.read_answer(Chain(completed, "stop"), question) == answer else own

    def end_with_answer(self, chain: str, answer: str) -> str:
        found = self._last(chain)
        if found and not self._is_same(found.value, answer):
            if self.format.template == PLACEHOLDER:  # it is reasoning
                return self._rendered(chain, None, answer)
            start, end = found.span
            chain = chain[:start] + self.format.written(answer) + chain[end:]
            found = self._last(chain)
        is_last = found and (not _WORD.search(chain, found.end) or is_json(chain))
        if (
            found
            and (is_last or self.format.holds_reasoning)
            and self.format.is_whole(chain, found)
        ):
            return chain
        return self._rendered(chain, found, answer)

    @property
    def _is_built_in(self) -> bool:
        """Whether the reader is one of ours, which all know an `<answer>` element."""
        return self.task.name in get_args(AnswerType) and "read_answer" not in self.task.own_fields

    def _own(self, text: str, question: Question) -> tuple[str, list[Occurrence]]:
        """Returns a chain's own part, and where its reply gives a value in the format."""
        own = split_chain(self.task.own_part(_ECHO_BEFORE_VALUE.sub("", text), question)).text
        found = self._occurrences(own)
        if found and (later := _NEXT_QUESTION.search(own, found[0].end)):
            own = own[: later.start() + 1]
            found = self._occurrences(own)
        return own, found

    def _occurrences(self, text: str) -> list[Occurrence]:
        found = _find(self.format, text)
        return [each for each in found if each.value and not _ECHO.fullmatch(each.value)]

    def _is_withheld(self, text: str) -> bool:
        """Returns whether the reply ends with an empty format, which undoes earlier values."""
        last = _find(self.format, text)[-1]
        return not (last.value or _WORD.search(text, last.end))

    def _last(self, chain: str) -> Occurrence | None:
        """Returns the last occurrence, unless it is only a phrase in the middle of the prose."""
        for found in self._occurrences(chain)[-1:]:
            is_final = not _WORD.search(chain, found.end) and len(found.value.split()) <= _MAX_WORDS
            if is_final or not _may_be_prose(chain, found):
                return found
        return None

    def _without_echoes(self, chain: Chain) -> Chain:
        """Removes the format where it has its placeholder, and a cue that got no reply."""
        text = original = split_chain(chain.text).text
        for found in reversed(_find(self.format, chain.text)):
            if _ECHO.fullmatch(found.value):
                before = text[: found.start].rstrip("*")
                text = before + text[found.end :].removeprefix("\n" * before.endswith("\n"))
        if chain.followed_up:
            text = text.removesuffix(self.format.cue.rstrip())
        return chain if text == original else dataclasses.replace(chain, text=text)

    def _vote(self, chain: Chain, found: list[Occurrence], question: Question) -> str | None:
        """Reads the last value, or what the reply goes on to give in its place.

        It is None if the value cannot be read, and `UNUSABLE` if the reply hedges or undoes it.
        """
        last, reply = found[-1], split_chain(chain.text).visible
        answer = self._read(last.value, question, chain.text, last)
        if answer is None or not self._is_built_in:
            return answer
        for first in found[-2:-1]:
            is_listed = _JOINT.fullmatch(reply, first.end, last.start) and first.complete
            if is_listed and self._read(first.value, question) not in (None, answer):
                roots = f"{first.value}, {last.value}"  # for any other type, that is a hedge
                return self._read(roots, question) if self.task.name == "math" else UNUSABLE
        rest = reply[last.end :]
        if not _WORD.search(rest) or isinstance(self.format, JsonFormat):
            return answer
        stated = dataclasses.replace(chain, text=f"<answer>{last.value}</answer>{rest}")
        later = self.task.read_answer(stated, question)
        is_contradicted = later is None and ":" not in rest  # other fields of a reply do not count
        is_left = is_contradicted or goes_on(_STATED + rest, _statement())
        is_changed = is_left and later != self._read(last.value, question)
        return (later or UNUSABLE) if is_changed else answer

    def _read(
        self, value: str, question: Question, chain: str = "", found: Occurrence | None = None
    ) -> str | None:
        """Returns the canonical form of a value, by showing it to the task's reader as a chain.

        The `chain` in which it was `found` tells what 1.250 and 03/04/2026 stand for.
        """
        if self._is_built_in:
            sentence = [*find_statements(f"The answer is {value}")][-1:]
            values = [each.text for each in sentence if "\n" not in value and each.text != value]
            values.insert(
                0 if self.task.classes or self.task.name == "date" else len(values), value
            )
            needs_working = self.task.name in ("number", "math", "date")
            working = split_thought(self.format.reasoning(chain, found))[1] if needs_working else ""
            texts = [f"{working}\n<answer>{each}</answer>" for each in values]
        else:  # a user's reader may take a bare value, or look for the format or its own ending
            texts = [value, self.format.render("", value), self.task.end_with_answer("", value)]
        with guard.noting() as failures:
            answers = (self.task.read_answer(Chain(text, "stop"), question) for text in texts)
            answer = next((each for each in answers if each is not None), None)
            failures.clear()  # a user's reader need not expect such texts
        return answer

    def _is_same(self, value: str, answer: str) -> bool:
        if value.casefold() == answer.casefold():
            return True
        letters = tuple(string.ascii_uppercase) if self.task.name == "choice" else ()
        return self.task.is_right(self._read(value, Question("", "", letters)), answer)

    def _completed(self, chain: str, found: Occurrence) -> str:
        """Closes a format that is left open, and drops what a follow-up's reply says after it."""
        ends_with_reply = "\n" not in chain[found.span[0] :] and self.format.cue in chain
        if not self.format.is_whole(chain, found):
            kept = chain[: found.end] if ends_with_reply else chain
            return self._rendered(kept, found, found.value)
        if ends_with_reply and _WORD.search(chain, found.end) and not is_json(chain[found.start :]):
            return chain[: found.end] if self.format.is_whole(chain[: found.end], found) else chain
        return chain

    def _rendered(self, chain: str, found: Occurrence | None, value: str) -> str:
        """Returns the chain's reasoning in the format, without any other statement of an answer."""
        thought, reasoning = split_thought(self.format.reasoning(chain, found))
        if is_json(reasoning):
            reasoning = unpack_json(reasoning).strip()
        if stated := _ANSWER_SENTENCE.search(reasoning, max(0, len(reasoning) - 300)):
            reasoning = reasoning[: stated.start()]
        return self.format.render(
            (thought + without_closing_value(reasoning, value)).strip(), value
        )
