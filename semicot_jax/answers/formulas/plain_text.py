"""Rewrites mathematics in plain text or Unicode, such as `2√5` or `x^(2/3)`, as LaTeX."""

import re
import unicodedata

_SIGNS = {
    **{"π": "pi", "∞": "infty", "±": "pm", "≤": "le", "≥": "ge", "≠": "ne", "∪": "cup", "∈": "in"},
    **{"×": "times", "·": "cdot", "⋅": "cdot", "÷": "div", "θ": "theta", "<=": "le", ">=": "ge"},
    **{name: name for name in ("pi", "sin", "cos", "tan", "cot", "sec", "csc", "ln", "log")},
    **{"infinity": "infty", "inf": "infty"},
}
_SIGN = re.compile(
    "|".join(
        rf"(?<![\\A-Za-z{{]){s}(?![a-z])" if s.isascii() and s.isalpha() else s for s in _SIGNS
    )
)
_RAISED = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_GROUP = r"\((?P<group>(?:[^()]|\([^()]*\))*)\)"
_ROOT = re.compile(
    rf"(?P<sign>[√∛]|(?<![\\a-z])sqrt|\\sqrt(?=\()) ?"
    rf"(?:{_GROUP}|(?P<term>\d+(?:\.\d+)?|[a-z]\b)|(?=\{{))"
)
_POWER = re.compile(rf"(?:\^|(?<=[\w)])\*\*) ?(?:{_GROUP}|(?P<term>-\d+|\d\d+|(?<=\*)\d))")


def as_latex(text: str) -> str:
    r"""Returns the formula in LaTeX, so that `2√5` gives `2\sqrt{5}`. LaTeX stays as it is."""
    text = _RAISED.sub(lambda run: "^" + unicodedata.normalize("NFKC", run[0]), text)
    text = text.replace("−", "-").replace("°", "^\\circ")
    for _ in range(2):  # one root may hold another
        text = _ROOT.sub(_root, text)
    text = _POWER.sub(lambda power: f"^{{{power['group'] or power['term']}}}", text)
    return _SIGN.sub(lambda sign: f"\\{_SIGNS[sign[0]]} ", text)


def _root(root: re.Match[str]) -> str:
    command, inner = "\\sqrt[3]" if root["sign"] == "∛" else "\\sqrt", root["group"] or root["term"]
    return f"{command}{{{inner}}}" if inner else command
