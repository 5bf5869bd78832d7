"""Reads a multiple-choice answer as a capital letter, from an option's label, text or value."""

import re

from semicot_jax.answers.parsing import labels
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import sole_number
from semicot_jax.answers.parsing.options import (
    offered,
    option_equal_to,
    option_with_value,
    options_within,
)
from semicot_jax.answers.parsing.prose import (
    CLOSING_LENGTH,
    CONCLUDING,
    MODAL,
    NEGATION,
    REFUSAL,
    UNUSABLE,
    closing_sentences,
    without_reason,
)
from semicot_jax.answers.readers import number
from semicot_jax.records import Question

_BOLD_LABEL = re.compile(r"\*\*\(?([A-Z])[.)]?\*\*")
_CLAUSE_START = re.compile(r"; |, (?:so|hence) ")
_REQUIREMENT = re.compile(rf"\b(?:answer|option|choice) {MODAL}\b:? ?")
_ENDORSEMENT = re.compile(r"\b(?:correct|right|best|closest|answer|match\w*|corresponds?)\b")
_NO_OPTION = re.compile(r"\bnone of (?:the|these)\b|都不正确", re.IGNORECASE)


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the option that a statement names, or `UNUSABLE` for two or an unknown one."""
    text = plain(statement)
    label = labels.leading_label(text)
    is_only_label = label and not label[1].strip(".! ") and offered(label[0], question)
    # An option's own text may look like a label, a hedge or a refusal: "A and B", "I only".
    if not is_only_label and (option := option_equal_to(text, question)):
        return option
    text = without_reason(text)
    if labels.is_several(text):
        return UNUSABLE
    if (option := labels.option_by_number(text, question)) is not None:
        return option
    if label:
        letter, rest = label[0], without_reason(label[1])
        if labels.is_rejected(rest):
            endorsed = labels.endorsed_letter(rest)
            return (endorsed and offered(endorsed, question)) or UNUSABLE
        is_hedged = labels.has_second_label(letter, rest, question)
        return UNUSABLE if is_hedged else offered(letter, question) or UNUSABLE
    if REFUSAL.search(text):
        return UNUSABLE
    if (found := _in_sentence(text, question)) is not None:
        return found
    if _NO_OPTION.search(text):
        return UNUSABLE
    value = number.stated(text, question, context)
    return value and (option_with_value(value, question) or UNUSABLE)


def names_option(statement: str, question: Question) -> bool:
    """Returns whether a statement opens with a label, or is an option's whole text or an amount."""
    text = without_reason(plain(statement))
    is_amount = sole_number(text.removesuffix(".")) is not None
    return is_amount or bool(labels.leading_label(text) or option_equal_to(text, question))


def inferred(text: str, question: Question) -> str | None:
    """Returns the option that the closing sentences endorse, or whose value they arrive at."""
    written = closing_sentences(text)
    sentences = [_without_requirement(plain(each), question) for each in written]
    if not sentences or not sentences[-1]:
        return None
    if found := _in_bold(written[-1], question) or _on_last_line(text, question):
        return found
    if "❌" in text.rstrip().rpartition("\n")[2]:  # a checklist ends with an option that it rejects
        sentences = [""]
    labelled = [sentence for sentence in sentences if labels.leading_label(sentence)]
    is_listing = len(labelled) > 1
    for sentence in reversed(sentences[-6:]):
        endorses = _ENDORSEMENT.search(sentence) or CONCLUDING.match(sentence)
        if not endorses and (sentence is not sentences[-1] or is_listing):
            continue
        if REFUSAL.search(sentence):
            return None
        verdict = without_reason(sentence.rpartition(", so ")[2])
        if (found := _in_sentence(verdict, question)) is not None:
            return found
        if _NO_OPTION.search(sentence):
            return None
    if letter := labels.endorsed_letter(plain(text[-CLOSING_LENGTH:])):
        return offered(letter, question)
    if labelled == sentences[:1] and not NEGATION.search(sentences[0]):
        return stated(sentences[0], question)  # the chain opens with its answer, then explains
    is_doubtful = is_listing or NEGATION.search(sentences[-1])
    value = None if is_doubtful else number.inferred(text, question)
    return option_with_value(value, question) if value else None


def _in_bold(sentence: str, question: Question) -> str | None:
    """Returns the option whose letter alone is in bold in the sentence's last clause."""
    clause = _CLAUSE_START.split(sentence)[-1]
    letters = _BOLD_LABEL.findall(clause)
    is_heading = clause.startswith("**") and len(clause) > len("**(B)**.")
    if len(letters) != 1 or is_heading or NEGATION.search(clause):
        return None
    return offered(letters[0], question)


def _on_last_line(text: str, question: Question) -> str | None:
    """Returns the option of a last line that is its label, alone or with a description."""
    lines = filter(None, map(plain, text[-CLOSING_LENGTH:].strip().split("\n")[-4:]))
    *_, before, last = "", "", *lines
    if not (label := labels.leading_label(last.lstrip("#✅ "))):
        return None
    letter, rest = offered(label[0], question), label[1].strip(".:)-— ")
    if not rest:
        return letter
    is_listed = labels.leading_label(before) or NEGATION.search(before[-80:])
    is_described = label[1].startswith((". ", ": ", " - ")) and not option_equal_to(rest, question)
    is_announced = is_described and before.endswith(":")
    is_named = option_equal_to(rest, question) == letter or (
        is_announced and not NEGATION.search(rest)
    )
    return letter if is_named and not is_listed else None


def _without_requirement(sentence: str, question: Question) -> str:
    """Returns "" for a mere condition, such as "the answer must be wetter than a desert"."""
    found = _REQUIREMENT.search(sentence) if " be" in sentence else None
    return "" if found and not names_option(sentence[found.end() :], question) else sentence


def _in_sentence(text: str, question: Question) -> str | None:
    """Returns the option that a sentence mentions without negation, or `UNUSABLE` for several."""
    letters = {option for each in labels.letters_in(text) if (option := offered(each, question))}
    if letters and (second := labels.second_letter(text)):
        letters.add(offered(second, question) or UNUSABLE)
    named, rest = options_within(text, question)
    letters = letters or named
    if not letters or NEGATION.search(rest):
        return None
    return letters.pop() if len(letters) == 1 else UNUSABLE
