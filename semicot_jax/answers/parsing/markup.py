"""Reduces Markdown and LaTeX to the plain text that they display."""

import re
import unicodedata

_SIGNS = str.maketrans(
    {
        **dict.fromkeys("−–‐‑", "-"),
        **dict.fromkeys("\u2009\u202f\u00a0", " "),
        **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F) if chr(code) != "，"},
        **{
            glyph: " " + unicodedata.normalize("NFKC", glyph).replace("⁄", "/")
            for glyph in "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
        },
        **{"⁄": "/", "٫": ".", "٬": ",", "’": "'", "‘": "'", "“": '"', "”": '"', "，": ", "},
    }
)
_RAISED = "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_SUPERSCRIPTS = re.compile(f"[{_RAISED}]+")
_ANY_SIGN = re.compile(f"[{_RAISED}{''.join(map(chr, _SIGNS))}]")
_GROUP_SPACE = re.compile(r"(?<=\d)(?:[\u2009\u202f\u00a0]|~|,?\\[,! ]|\{,\})(?=\d{3}(?!\d))")
_ANY_MARKUP = re.compile(r"[\\*_`<{$]")
CALCULATOR_NOTE = re.compile(r"<<[^<>\n]{0,200}>>")
_HTML_TAG = re.compile(r"</?(?:b|i|u|p|em|strong|code|span|br)\s?/?>")
# These look behind only after their first character, which lets the scan skip ahead in C.
_EMPHASIS = re.compile(r"\*(?<!\d\*)\*\*?|\*\*\*?(?!\d)|`|_(?<!\w_)_?|_(?<=[^\W_]_)_?(?!\w)")
_ITALICS = re.compile(r"\*(?<![\w)]\*)([^\s*](?:[^*\n]{0,80}[^\s*])?)\*(?![\w(])")
_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|normal)?|math(?:bf|rm|it|sf)|mbox|boxed|fbox|boldsymbol|underline)"
    r"\s?\{((?:[^{}]|\{[^{}]{0,80}\}){0,200}+)\}"
)
_FRACTION = re.compile(r"\\[dtc]?frac\s?(?:\{([^{}]{1,500})\}|(\d))\s?(?:\{([^{}]{1,500})\}|(\d))")
_SIMPLE_TERM = re.compile(r"-?[\w.,]+")
_REPEATING = re.compile(r"\\(?:overline|bar)\{(\d{1,30})\}")
_DEGREES = re.compile(r"\^\s?\{?\\circ\}?")
_SPACING = re.compile(r"\\(?:[ ,;:!()\[\]\\]|q?quad\b|left\b|right\b|displaystyle\b)")
_COMMAND = re.compile(r"\\(times|cdot|div|approx|pi|sqrt|pm|mu|Omega|%|\$)(?![a-z])")
_SYMBOLS = {"times": "×", "cdot": "×", "div": "÷", "approx": "≈", "pi": "π", "sqrt": "√", "pm": "±"}
_SYMBOLS |= {"mu": "μ", "Omega": "Ω"}


def plain(text: str) -> str:
    r"""Removes markup, so that `**\$1{,}200**` gives `1,200`, and `2\frac{1}{3}` gives `2 1/3`.

    Dollar signs are removed too. Money and math delimiters cannot be told apart, and neither is
    part of a value.
    """
    has_signs = not text.isascii() and _ANY_SIGN.search(text)
    if has_signs or "\\" in text or "~" in text or "{,}" in text:
        text = _GROUP_SPACE.sub(",", text)
    if has_signs:
        text = _SUPERSCRIPTS.sub(lambda run: "^" + unicodedata.normalize("NFKC", run[0]), text)
        text = text.translate(_SIGNS)
    if not _ANY_MARKUP.search(text):
        return text.strip()
    if "<" in text:
        text = _HTML_TAG.sub("", CALCULATOR_NOTE.sub("", text))
    if "\\" in text:
        text = _plain_latex(text)
    text = _EMPHASIS.sub("", text)
    if "*" in text:
        text = _ITALICS.sub(r"\1", text)
    return text.replace("$", "").strip()


def _plain_latex(text: str) -> str:
    text = _COMMAND.sub(lambda command: _SYMBOLS.get(command[1], command[1]), text)
    for _ in range(2):  # one wrapper may hold another
        text = _WRAPPER.sub(r"\1", text) if "{" in text else text
    text = _FRACTION.sub(_plain_fraction, text)
    text = _REPEATING.sub(lambda digits: f"‾{digits[1]}", text)
    return _SPACING.sub(" ", _DEGREES.sub("°", text))


def _plain_fraction(match: re.Match[str]) -> str:
    terms = (term.strip() for term in match.groups() if term is not None)
    top, bottom = (term if _SIMPLE_TERM.fullmatch(term) else f"({term})" for term in terms)
    gap = " " if match.string[match.start() - 1 : match.start()].isdigit() else ""
    return f"{gap}{top}/{bottom}"
