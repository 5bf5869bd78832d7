"""Reads a mathematical expression. It only tidies the text, and `formulas` compares it."""

import re

from semicot_jax.answers.formulas.plain_text import as_latex
from semicot_jax.answers.parsing.decimals import UNREADABLE
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import canonical, find_numerals, sole_number
from semicot_jax.answers.parsing.prose import REFUSAL, UNUSABLE, closing_sentences, without_reason
from semicot_jax.answers.readers import number
from semicot_jax.answers.units import unit_at, with_unit, with_unit_after
from semicot_jax.records import Question

_MATH_SPAN = re.compile(
    r"\$\$([^$]+)\$\$|(?<!\\)\$((?:\\\$|[^$])++)\$|\\\((.{1,600}?)\\\)|\\\[(.{1,600}?)\\\]",
    re.DOTALL,
)
_TEXT_GROUP = re.compile(r"\\(?:text\w*|mbox|mathrm|operatorname|begin|end)\{[^{}]*\}")
_PROSE_WORD = re.compile(
    r"(?<![\\A-Za-z])(?!(?:sqrt|sin|cos|tan|cot|sec|csc|log|exp|and|inf|infinity|abc|xyz)\b)[A-Za-z]{3,}(?![\w^])"
)
_FORMULA_SIGN = re.compile(r"[\\^√π∞²³]|\d[a-z]\b|\b[a-z] ?[-+*/]|sqrt|\bpi\b|[(\[]-?\d+, ?-?\d")
_DECORATION = re.compile(
    r"\\(?:left|right|displaystyle)(?![a-zA-Z])|(?<!\\)\\[,;:! ()\[\]]|\\?\$|^\*\*|\*\*$"
)
_STYLED_FRACTION = re.compile(r"\\[dt]frac")
_NEEDLESS_SPACE = re.compile(r" (?![A-Za-z\d])|(?<![A-Za-z\d,]) ")
_CURRENCY = re.compile(r"\\\$|[€£]|^\$(?!.*\$)")
_NOUN = re.compile(r" +(?!dozen|factorial|infinity|sqrt|sin|cos|tan|log)[a-z]{4,}(?: [a-z]+)*")
_LIST_JOINT = re.compile(r"\s*(?:,|,? ?and|,? ?or)\s*")
_CONJUNCTION = re.compile(r",? (?:and|or) ")
_WORDED_JOINT = re.compile(r"\\text\{ ?(and|or) ?\}")
_BOTH_BOUNDS = re.compile(r"([<>]|\\[lg]e)([^,]*?),? and ")
_GROUPING = re.compile(r"(?<=\d)(?:,\\!|\{,\})(?=\d{3})|(?<=^\d),(?=\d{3}\\)")
_NAME = re.compile(r"[A-Za-z]\w{0,3} ?= ?")
_APPROXIMATION = re.compile(r"(?<=[\w})]) ?(?:≈|\\approx)[\s\d.-]+\Z")
_CONDITION = re.compile(r"\b(?:when|where|if|for|at|which|attained|achieved)\b")
_PREDICATE_AFTER = re.compile(r"\W*(?:is|are|has|have|does|do|cannot|diverges|converges)\b")
_PREDICATE = re.compile(r"(?:\b(?:is|are|be|equals|equal to|get|gives)|[:=])[\s*]*\Z")
_IS_ANSWER = re.compile(r" (?:is|are) (?:the|our)\b")
_LAST_VERB = re.compile(r".*\b(?:is|are|be|equals) (?:equal to |exactly )?")
_DENIES = re.compile(r"\b(?:no|not|none|never|cannot|infinitely|all|any|every)\b|n't\b", re.I)
_HAS_CONTENT = re.compile(r"\w")


def normalized(latex: str) -> str | None:
    """Returns a number in canonical form, and other LaTeX without spacing and sizing commands."""
    latex = _APPROXIMATION.sub("", latex.strip().removesuffix("."))
    text = plain(latex)
    currency = _CURRENCY.search(latex)
    if (value := sole_number(text.strip("€£ "))) is not None:
        return with_unit(canonical(value), currency and currency[0][-1])
    if text.startswith(UNREADABLE):
        return UNUSABLE
    name = _NAME.match(text)
    if quantity := _quantity(text[name.end() :] if name else text, latex):
        return quantity
    # "x>1 and x<3" is one range, whereas "2 and 3" is a list.
    latex = _BOTH_BOUNDS.sub(r"\1\2\\land ", _WORDED_JOINT.sub(r" \1 ", _GROUPING.sub("", latex)))
    latex = _STYLED_FRACTION.sub(r"\\frac", as_latex(_DECORATION.sub("", latex)))
    latex = _NEEDLESS_SPACE.sub("", _CONJUNCTION.sub(", ", " ".join(latex.split())))
    return latex.removesuffix(".") if _HAS_CONTENT.search(latex) else None


def _quantity(text: str, latex: str) -> str | None:
    """Reads a number with a unit. A letter is a variable unless a space or `\\text` marks it."""
    if not (text[:1] in "-0123456789" and (numerals := find_numerals(text))):
        return None
    value, start, end = numerals[0]
    unit = unit_at(text, end)
    if value is None or start:
        return None
    if not unit or unit.end() < len(text):
        return canonical(value) if _NOUN.fullmatch(text, end) else None
    is_marked = (
        _TEXT_GROUP.search(latex)
        or _PROSE_WORD.search(text)
        or text[end] in " °"
        or not text.isascii()
    )
    return with_unit(canonical(value), unit["unit"]) if is_marked else None


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the formula or the number that a statement gives."""
    text = without_reason(statement)
    if REFUSAL.search(text) or text.lower().startswith("either "):
        return UNUSABLE
    if spans := list(_MATH_SPAN.finditer(text)):
        return _from_spans(text, spans, question, context)
    word = _first_word(text)
    is_one_term = " " not in text and not text.endswith((".", ":", "!"))  # as in \boxed{even}
    if word is None or is_one_term:
        return normalized(text)
    return _from_prose(text, word) or number.stated(text, question, context)


def inferred(text: str, question: Question) -> str | None:
    """Returns the formula in the last sentence, or else the number that the chain ends with."""
    sentences = closing_sentences(text)
    if not sentences or REFUSAL.search(sentences[-1]) or "\\boxed" in sentences[-1]:
        return None
    spans = list(_MATH_SPAN.finditer(sentences[-1]))
    if spans:
        result = _from_spans(sentences[-1], spans, question, text)
    elif "=" in sentences[-1] and _first_word(sentences[-1]) is None:
        result = normalized(sentences[-1])
    else:
        return _from_prose(sentences[-1], 0) or number.inferred(text, question)
    if not result or result in _NEEDLESS_SPACE.sub("", question.text):
        return None
    # The last line of working is an equation, whose right-hand side is the result.
    return normalized(result.rpartition("=")[2]) if "=" in result and "," not in result else result


def _first_word(text: str) -> int | None:
    """Returns the position of the first word of prose outside LaTeX text commands, if any."""
    word = _PROSE_WORD.search(_TEXT_GROUP.sub(lambda group: " " * len(group[0]), text))
    return word.start() if word else None


def _from_prose(text: str, word: int) -> str | None:
    """Returns the formula before the first word, at `word`, or else the one after the last verb."""
    formula = text[:word]
    if not _FORMULA_SIGN.search(formula) and (verb := _LAST_VERB.match(text)):
        formula = text[verb.end() :]
        formula = formula[: _first_word(formula)]
    is_formula = _FORMULA_SIGN.search(formula)
    return normalized(formula.removesuffix(" of ").rstrip(", (")) if is_formula else None


def _from_spans(
    text: str, spans: list[re.Match[str]], question: Question, context: str
) -> str | None:
    """Returns the formula that a sentence presents as its result, with any listed beside it.

    That is the last one after a verb such as "is", or else the one that opens the sentence.
    """
    lists = [[spans[0]]]
    for span in spans[1:]:
        if _LIST_JOINT.fullmatch(text, lists[-1][-1].end(), span.start()):
            lists[-1].append(span)
        else:
            lists.append([span])
    words = _MATH_SPAN.sub("#", text)
    opens = not _HAS_CONTENT.search(text, 0, spans[0].start())
    presented = [each for each in lists if _PREDICATE.search(text, 0, each[0].start())]
    if presented and _CONDITION.search(text, presented[0][-1].end(), presented[-1][0].start()):
        del presented[1:]  # "the maximum is $9$, attained when $x$ is $3$"
    if opens and not _PREDICATE_AFTER.match(text, lists[0][-1].end()):
        presented = lists[:1]
    elif _DENIES.search(words.partition("#")[0]) and not presented:
        return UNUSABLE
    elif any(map(str.isdigit, words)) and not presented:
        return number.stated(words, question, context)
    chosen = (presented or lists)[-1]
    following = text[chosen[-1].end() :]
    if not presented and _PREDICATE_AFTER.match(following) and not _IS_ANSWER.match(following):
        return UNUSABLE  # the formula is only the subject, as in "$n$ does not exist"
    formula = normalized(", ".join(next(filter(None, span.groups())) for span in chosen))
    return formula and with_unit_after(formula, following)
