"""Reads a multiple-choice answer as a capital letter, from an option's label, text or value."""

import re

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import sole_number
from semicot_jax.answers.parsing.options import (
    offered,
    option_equal_to,
    option_numbered,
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

# A bare capital needs care: "A" is an article, "I" a pronoun, and any letter may be a variable.
_LABEL = r"""(?: (?<![A-Za-z\d)])[(\[{"']\s?(?P<enclosed>[A-Za-z])\s?[)\]}"'](?![\w/])
               | (?i:option|choice|letter):?\ [("']?(?P<named>[A-Z]|[b-h])(?!\w)\)?
               | (?<![^\s:])(?P<half_enclosed>[A-Za-z])\)(?![\w/]) )"""
_BARE_LETTER = r"""(?: [A-Za-z](?=[.!]?\Z) | [a-z](?=[.:,]\ )
                     | [A-Z](?=[.,:;/](?![a-zA-Z]\.)|\ ?[(—]|\ -\ )
                     | [B-HJ-Z](?![A-Za-z\d'-]|\ ?[=+*^<>])
                     | [AI](?=\ (?:\d|(?:or|and|as|is|with|which|for|because|since)\b)
                              |[^\x00-\x7f]) )"""
_ANY_LABEL = re.compile(_LABEL, re.VERBOSE)
_LEADING_LABEL = re.compile(
    rf"""(?i:(?:[\s:>-]|(?:the|answer|either|both|therefore|clearly|indeed|probably|most|likely
                         |definitely)\b,?)*+)
         (?:{_LABEL}|(?P<bare>{_BARE_LETTER}))""",
    re.VERBOSE,
)
_SECOND_LABEL = re.compile(
    rf"""(?: (?:^\s?[,/&]|\b(?:or|and|through)\b)(?:\ (?:maybe|possibly|perhaps))?\ ?
             (?:{_LABEL}|(?P<bare>[A-Z])(?=[.,)]|\Z|\ (?:or|and|are|depending)\b)) )
         (?!\ (?:is|are)\ (?:not|wrong|incorrect|too))""",
    re.VERBOSE,
)
# A clause such as ", and (A) is dry" only describes another option, unless it calls that right too.
_OTHER_CLAUSE = re.compile(
    rf"""[,;]\ (?:and|but|while|whereas)\ (?:{_LABEL}|[A-Z])(?:\ \w+){{0,3}}?\ (?:is|was|has|does)\b
         (?!.*\b(?:also|as\ well|equally|correct|right|possible|valid|true)\b|\ too\W*\Z)""",
    re.VERBOSE,
)
_SEVERAL_LABELS = re.compile(r"[(\[]?[A-J](?:(?:, ?|,? and | or | & |/)[A-J])+[)\]]?\.?")
_NUMBERED = re.compile(
    r"""(?P<named>(?i:option|choice|number|no\.)\ \(?|选项\ ?|選択肢|보기\ ?|\#)?
        \(?(?P<number>[1-9]\d?)
        (?: (?P<counter>\ ?[번番]|\)?\ ?입니다) | \)?(?:です)?[.。]?\Z
          | [.):]\ ?(?P<text>\D.*) | (?(named)(?![\d,.]\d)\b|(?!)) )""",
    re.VERBOSE,
)
_ANOTHER_NUMBER = re.compile(r"\)?(?:,|,? or|,? and|과|와| 또는) ?(?:option |choice )?\(?\d")
_CIRCLED = "①②③④⑤⑥⑦⑧⑨⑩"
_BOLD_LABEL = re.compile(r"\*\*\(?([A-Z])[.)]?\*\*[.。]?\Z")
_REQUIREMENT = re.compile(rf"\b(?:answer|option|choice) {MODAL}\b:? ?")
_CLOSING_LETTER = re.compile(r"\b(?:is|be|choose|pick|select|with|to) (?P<bare>[A-Z])\.?\Z")
_ENDORSED_LETTER = re.compile(
    r"\b(?P<bare>[A-Z]) is (?:the )?(?:correct|right|best|answer)\b(?! angle)"
)
_ENDORSEMENT = re.compile(r"\b(?:correct|right|best|closest|answer|match\w*|corresponds?)\b")


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the option that a statement names, or `UNUSABLE` for two or an unknown one."""
    text = plain(statement)
    label = _LEADING_LABEL.match(text)
    is_only_label = label and not text[label.end() :].strip(".! ")
    # An option's own text may look like a label, a hedge or a refusal: "A and B", "I only".
    if not (label and is_only_label and offered(_letter(label), question)) and (
        option := option_equal_to(text, question)
    ):
        return option
    text = without_reason(text)
    if _SEVERAL_LABELS.fullmatch(text):
        return UNUSABLE
    if (option := _by_number(text, question)) is not None:
        return option
    if label:
        letter, rest = _letter(label), text[label.end() :]
        if clause := _OTHER_CLAUSE.search(rest):
            rest = rest[: clause.start()]
        second = _SECOND_LABEL.search(rest)
        if second and _letter(second) != letter and option_equal_to(rest, question) != letter:
            return UNUSABLE
        return offered(letter, question) or UNUSABLE
    if REFUSAL.search(text):
        return UNUSABLE
    if (found := _in_sentence(text, question)) is not None:
        return found
    value = number.stated(text, question, context)
    return value and (option_with_value(value, question) or UNUSABLE)


def _by_number(text: str, question: Question) -> str | None:
    """Returns the option that a statement names by its place, as "option 2" and "②" do."""
    if circled := {_CIRCLED.index(sign) for sign in text if sign in _CIRCLED}:
        return option_numbered(circled.pop() + 1, question, True) if len(circled) == 1 else None
    if not (found := _NUMBERED.match(text)) or _ANOTHER_NUMBER.match(text, found.end()):
        return None
    place = int(found["number"])
    if found["text"] and not found["named"]:
        letter = option_numbered(place, question, explicit=True)
        named = option_equal_to(found["text"], question)
        return named and (letter if named == letter else UNUSABLE)
    has_value = option_with_value(found["number"], question)
    is_counted = found["counter"] and not (has_value and "입니다" in found["counter"])
    return option_numbered(place, question, explicit=bool(found["named"] or is_counted))


def names_option(statement: str, question: Question) -> bool:
    """Returns whether a statement opens with a label, or is an option's whole text or an amount."""
    text = without_reason(plain(statement))
    is_amount = sole_number(text.removesuffix(".")) is not None
    return is_amount or bool(_LEADING_LABEL.match(text) or option_equal_to(text, question))


def inferred(text: str, question: Question) -> str | None:
    """Returns the option that the closing sentences endorse, or whose value they arrive at."""
    if (found := _in_last_line(text, question)) is not None:
        return found
    sentences = [_without_requirement(plain(each), question) for each in closing_sentences(text)]
    if not sentences or not sentences[-1]:
        return None
    labelled = [sentence for sentence in sentences if _LEADING_LABEL.match(sentence)]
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
    if labelled == sentences[:1] and not NEGATION.search(sentences[0]):
        return stated(sentences[0], question)  # the chain opens with its answer, then explains
    is_doubtful = is_listing or NEGATION.search(sentences[-1])
    value = None if is_doubtful else number.inferred(text, question)
    return option_with_value(value, question) if value else None


def _in_last_line(text: str, question: Question) -> str | None:
    """Returns the option of a last line that is a label with its text, or ends in a bold label."""
    *earlier, last = text[-CLOSING_LENGTH:].strip().split("\n")
    if bold := _BOLD_LABEL.search(last):
        clause = re.split(r"[.;] |, (?:so|hence) ", last)[-1]
        if not NEGATION.search(clause) and len(re.findall(r"\*\*\(?[A-Z]\W", clause)) == 1:
            return offered(bold[1], question)
    before = next(filter(None, map(plain, reversed(earlier))), "")
    label = _LEADING_LABEL.match(line := plain(last))
    if not label or _LEADING_LABEL.match(before) or NEGATION.search(before[-80:]):
        return None
    letter = offered(_letter(label), question)
    return (
        letter if option_equal_to(line[label.end() :].lstrip(".:) "), question) == letter else None
    )


def _without_requirement(sentence: str, question: Question) -> str:
    """Returns "" for a mere condition, such as "the answer must be wetter than a desert"."""
    found = _REQUIREMENT.search(sentence) if " be" in sentence else None
    return "" if found and not names_option(sentence[found.end() :], question) else sentence


def _in_sentence(text: str, question: Question) -> str | None:
    """Returns the option that a sentence mentions without negation, or `UNUSABLE` for several."""
    patterns = (_ANY_LABEL, _ENDORSED_LETTER, _CLOSING_LETTER)
    letters = {_letter(label) for pattern in patterns for label in pattern.finditer(text)}
    letters = {option for letter in letters if (option := offered(letter, question))}
    if letters and (second := _SECOND_LABEL.search(text)):
        letters.add(offered(_letter(second), question) or UNUSABLE)
    named, rest = options_within(text, question)
    letters = letters or named
    if not letters or NEGATION.search(rest):
        return None
    return letters.pop() if len(letters) == 1 else UNUSABLE


def _letter(label: re.Match[str]) -> str:
    return next(group for group in label.groups() if group).upper()
