"""The reader for mathematical expressions. It only tidies text; `symbolic` compares it."""

import re

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import canonical, sole_number
from semicot_jax.answers.parsing.prose import REFUSAL, WITHHELD, closing_sentences, without_reason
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
    """A canonical number if it is one, else the LaTeX without spacing and sizing commands."""
    latex = latex.strip().removesuffix(".")
    value = sole_number(plain(latex))
    if value is not None:
        return canonical(value)
    latex = _STYLED_FRACTION.sub(r"\\frac", _DECORATION.sub("", latex)).replace("−", "-")
    latex = _NEEDLESS_SPACE.sub("", _CONJUNCTION.sub(", ", " ".join(latex.split())))
    return latex.removesuffix(".") if _HAS_CONTENT.search(latex) or "∞" in latex else None


def stated(statement: str, question: Question, context: str = "") -> str | None:
    text = without_reason(statement)
    if REFUSAL.search(text) or text.lower().startswith("either "):
        return WITHHELD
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
    """Where prose begins, outside any text command."""
    word = _PROSE_WORD.search(_TEXT_GROUP.sub(lambda group: " " * len(group[0]), text))
    return word.start() if word else None


def _from_spans(text: str, spans: list[re.Match[str]]) -> str | None:
    """The formula that opens the sentence, else its last, with any that are listed beside it."""
    runs = [[spans[0]]]
    for span in spans[1:]:
        if _LIST_JOINT.fullmatch(text, runs[-1][-1].end(), span.start()):
            runs[-1].append(span)
        else:
            runs.append([span])
    run = runs[-1] if _HAS_CONTENT.search(text, 0, spans[0].start()) else runs[0]
    return normalized(", ".join(next(filter(None, span.groups())) for span in run))
