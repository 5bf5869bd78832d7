"""Finds the labels by which a chain names options, such as `(B)`, `option 2` and `②`."""

import re

from semicot_jax.answers.parsing.options import option_equal_to, option_numbered, option_with_value
from semicot_jax.answers.parsing.prose import NEGATION, UNUSABLE
from semicot_jax.records import Question

# A bare capital needs care: "A" is an article, "I" a pronoun, and any letter may be a variable.
_LABEL = r"""(?: (?<![A-Za-z\d)])[(\[{"']\s?(?P<enclosed>[A-Za-z])\s?[)\]}"'](?![A-Za-z\d_/])
               | (?i:option|choice|letter):?\ [("']?(?P<named>[A-Z]|[b-h])(?!\w)\)?
               | (?<![^\s:])(?P<half_enclosed>[A-Za-z])\)(?![\w/]) )"""
_BARE_LETTER = r"""(?: [A-Za-z](?=[.!]?\Z) | [a-z](?=[.:,]\ )
                     | [A-Z](?=[.,:;/](?![a-zA-Z]\.)|\ ?[(—]|\ -\ )
                     | [B-HJ-Z](?![A-Za-z\d'_-]|\ ?[=+*^<>])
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
    rf"""(?: (?:^\s?[,;/&、或和与]|\b(?:or|and|through)\b|^\ (?:und|oder|y|o|et|ou)\b)
             (?:\ (?:maybe|possibly|perhaps))?\ ?
             (?:{_LABEL}|(?P<bare>[A-Z])(?=[.,)。、]|\Z|\ (?:or|and|are|depending)\b)) )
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
    r"""(?P<named>(?i:option|choice|number|no\.)\ \(?|选项\ ?|第|選択肢|보기\ ?|\#)?
        \(?(?P<number>[1-9]\d?)
        (?: (?P<counter>\ ?[번番项]|\)?\ ?입니다) | \)?(?:です)?[.。]?\Z
          | [.):]\ ?(?P<text>\D.*) | (?(named)(?![\d,.]\d)\b|(?!)) )""",
    re.VERBOSE,
)
_ANOTHER_NUMBER = re.compile(
    r"\)?(?:(?:,|,? or|,? and|과|와| 또는) ?(?:option |choice )?\(?[\d①-⑩]|[①-⑩])"
)
_CIRCLED = "①②③④⑤⑥⑦⑧⑨⑩"
_CLOSING_LETTER = re.compile(r"\b(?:is|be|choose|pick|select|with|to) (?P<bare>[A-Z])\.?\Z")
_ENDORSED_LETTER = re.compile(
    r"""(?<![A-Za-z])(?P<bare>[A-Z])
          (?:\ is\ (?:the\ )?(?:correct|right|best|answer)\b(?!\ angle)|项?是?正确)
      | (?:\b(?:Correct|Conclusion|Decision):|go\ with|✅|(?<!不)选|选项是)
          \ ?\(?(?P<after>[A-Z])(?![A-Za-z'\d]|\ [a-z])""",
    re.VERBOSE,
)
_REJECTED = re.compile(r" (?:is|are) (?:wrong|incorrect)\b|(?:项|选项)?(?:错|不)")
_NEXT_OPTION = re.compile(r"(?:,| and) (?P<bare>[A-J])(?:[.)]? (?P<text>.+)|\.\Z)")
_LISTED = re.compile(r"\(?[A-J][.)] ")


def leading_label(text: str) -> tuple[str, str] | None:
    """Returns the letter that a plain text opens with, and the text after that label."""
    label = _LEADING_LABEL.match(text)
    return (_letter(label), text[label.end() :]) if label else None


def is_rejected(rest: str) -> bool:
    """Returns whether the text after a label calls its option wrong."""
    return bool(_REJECTED.match(rest))


def has_second_label(letter: str, rest: str, question: Question) -> bool:
    """Returns whether the text after a label goes on to offer another option as well."""
    if clause := _OTHER_CLAUSE.search(rest):
        rest = rest[: clause.start()]
    if option_equal_to(rest, question) == letter:
        return False
    other = _NEXT_OPTION.search(rest)
    named = other and (option_equal_to(other["text"], question) if other["text"] else other["bare"])
    if other and letter != other["bare"] == named:
        return True
    return second_letter(rest) not in (None, letter)


def is_several(text: str) -> bool:
    """Returns whether a text is a list of letters, such as "(C, D)"."""
    return bool(_SEVERAL_LABELS.fullmatch(text))


def opens_list(text: str, end: int) -> bool:
    """Returns whether the line that holds `end` is only the first of several options."""
    line = text[text.rfind("\n", 0, end - 1) + 1 : text.find("\n", end - 1) + 1]
    following = text[text.find("\n", end - 1) + 1 :][:8]
    return bool(_LISTED.match(line) and _LISTED.match(following))


def letters_in(text: str) -> list[str]:
    """Returns the letters that a sentence uses as labels."""
    patterns = (_ANY_LABEL, _ENDORSED_LETTER, _CLOSING_LETTER)
    return [_letter(label) for pattern in patterns for label in pattern.finditer(text)]


def second_letter(text: str) -> str | None:
    """Returns a letter that follows "or" or "and" in a sentence."""
    return _letter(second) if (second := _SECOND_LABEL.search(text)) else None


def endorsed_letter(text: str) -> str | None:
    """Returns the one letter that a text calls right, as "B is correct" and "Correct: B" do."""
    found = {
        _letter(label): _SECOND_LABEL.match(text[label.end() :].lstrip(") "))
        for label in _ENDORSED_LETTER.finditer(text)
    }
    return next(iter(found)) if len(found) == 1 and not any(found.values()) else None


def option_by_number(text: str, question: Question) -> str | None:
    """Returns the option that a statement names by its place, as "option 2" and "②" do."""
    if text and text[0] in _CIRCLED:
        text = f"{_CIRCLED.index(text[0]) + 1}번{text[1:]}"
    if not (found := _NUMBERED.match(text)):
        return None
    if _ANOTHER_NUMBER.match(text, found.end()) or NEGATION.match(text[found.end() + 2 :]):
        return UNUSABLE if found["named"] or found["counter"] else None
    place = int(found["number"])
    if found["text"] and not found["named"]:
        letter = option_numbered(place, question, explicit=True)
        named = option_equal_to(found["text"], question)
        return named and (letter if named == letter else UNUSABLE)
    has_value = option_with_value(found["number"], question)
    is_counted = found["counter"] and not (has_value and "입니다" in found["counter"])
    return option_numbered(place, question, explicit=bool(found["named"] or is_counted))


def _letter(label: re.Match[str]) -> str:
    return next(group for group in label.groups() if group).upper()
