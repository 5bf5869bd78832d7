"""Reads a mathematical expression. It only tidies the text, and `symbolic` compares meanings."""

import re

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import canonical, sole_number
from semicot_jax.answers.parsing.prose import REFUSAL, UNUSABLE, closing_sentences, without_reason
from semicot_jax.answers.readers import number
from semicot_jax.records import Question

_MATH_SPAN = re.compile(
    r"\$\$([^$]+)\$\$|(?<!\\)\$((?:\\\$|[^$])++)\$|\\\((.{1,600}?)\\\)|\\\[(.{1,600}?)\\\]",
    re.DOTALL,
)
_TEXT_GROUP = re.compile(r"\\(?:text\w*|mbox|mathrm|operatorname|begin|end)\{[^{}]*\}")
_PROSE_WORD = re.compile(
    r"(?<![\\A-Za-z])(?!(?:sqrt|sin|cos|tan|log|exp|and|inf|abc|xyz)\b)[A-Za-z]{3,}(?![\w^])"
)
_FORMULA_SIGN = re.compile(r"[\\^√π]|\d[a-z]\b|\b[a-z] ?[-+*/]")
_DECORATION = re.compile(
    r"\\(?:left|right|displaystyle)(?![a-zA-Z])|(?<!\\)\\[,;:! ()\[\]]|\\?\$|^\*\*|\*\*$"
)
_STYLED_FRACTION = re.compile(r"\\[dt]frac")
_NEEDLESS_SPACE = re.compile(r" (?![A-Za-z\d])|(?<![A-Za-z\d,]) ")
_LIST_JOINT = re.compile(r"\s*(?:,|,? ?and|,? ?or)\s*")
_CONJUNCTION = re.compile(r",? (?:and|or) ")
_HAS_CONTENT = re.compile(r"\w")


def normalized(latex: str) -> str | None:
    """Returns a number in canonical form, and other LaTeX without spacing and sizing commands."""
    latex = latex.strip().removesuffix(".")
    value = sole_number(plain(latex))
    if value is not None:
        return canonical(value)
    latex = _STYLED_FRACTION.sub(r"\\frac", _DECORATION.sub("", latex)).replace("−", "-")
    latex = _NEEDLESS_SPACE.sub("", _CONJUNCTION.sub(", ", " ".join(latex.split())))
    return latex.removesuffix(".") if _HAS_CONTENT.search(latex) or "∞" in latex else None


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the formula or the number that a statement gives."""
    text = without_reason(statement)
    if REFUSAL.search(text) or text.lower().startswith("either "):
        return UNUSABLE
    if spans := list(_MATH_SPAN.finditer(text)):
        return _from_spans(text, spans)
    word = _first_word(text)
    is_one_term = " " not in text and not text.endswith((".", ":", "!"))  # as in \boxed{even}
    if word is None or is_one_term:
        return normalized(text)
    if _FORMULA_SIGN.search(text, 0, word):
        return normalized(text[:word].removesuffix(" of ").rstrip(", ("))
    return number.stated(text, question, context)


def inferred(text: str, question: Question) -> str | None:
    """Returns the formula in the last sentence, or else the number that the chain ends with."""
    sentences = closing_sentences(text)
    if not sentences or REFUSAL.search(sentences[-1]) or "\\boxed" in sentences[-1]:
        return None
    spans = list(_MATH_SPAN.finditer(sentences[-1]))
    if spans:
        result = _from_spans(sentences[-1], spans)
    elif "=" in sentences[-1] and _first_word(sentences[-1]) is None:
        result = normalized(sentences[-1])
    else:
        return number.inferred(text, question)
    if not result or result in _NEEDLESS_SPACE.sub("", question.text):
        return None
    # The last line of working is an equation, whose right-hand side is the result.
    return normalized(result.rpartition("=")[2]) if "," not in result else result


def _first_word(text: str) -> int | None:
    """Returns the position of the first word of prose outside LaTeX text commands, if any."""
    word = _PROSE_WORD.search(_TEXT_GROUP.sub(lambda group: " " * len(group[0]), text))
    return word.start() if word else None


def _from_spans(text: str, spans: list[re.Match[str]]) -> str | None:
    """Returns the formula that opens the sentence, or else its last, with any listed beside it."""
    lists = [[spans[0]]]
    for span in spans[1:]:
        if _LIST_JOINT.fullmatch(text, lists[-1][-1].end(), span.start()):
            lists[-1].append(span)
        else:
            lists.append([span])
    chosen = lists[-1] if _HAS_CONTENT.search(text, 0, spans[0].start()) else lists[0]
    return normalized(", ".join(next(filter(None, span.groups())) for span in chosen))
