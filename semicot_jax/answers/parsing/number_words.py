"""Reads English numbers in words, such as "twenty-one", "a hundred and five" or "two thirds"."""

import re
from fractions import Fraction

_ONES = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen"
    "|fifteen|sixteen|seventeen|eighteen|nineteen"
)
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_PARTS = "half|third|quarter|fifth|sixth|seventh|eighth|ninth|tenth"

_VALUES = {word: value for value, word in enumerate(_ONES.split("|"))}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split("|"), 2)}
_DENOMINATORS = {word: value for value, word in enumerate(_PARTS.split("|"), 2)} | {"fourth": 4}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_BELOW_100 = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES})\b)?|{_ONES})\b"
_SCALE = rf"(?:{'|'.join(SCALES)})\b"
# "Three quarters" often means coins, so it is a fraction only with a hyphen or before "of".
_PART = r"""(?: [ -](?:half|thirds?|(?:four|fif|six|seven|eigh|nin|ten)ths?)
              | -quarters? | \ quarters?(?=\ of) )"""
NUMBER_IN_WORDS = rf"""(?:{_BELOW_100}|a(?=\ {_SCALE}))
    (?:\ {_SCALE}(?:(?:\ and)?\ {_BELOW_100})?){{0,8}}
    (?:{_PART}\b(?![ -]grade))?"""  # for re.VERBOSE
# Every such number begins with one of these prefixes, which are far cheaper to rule out.
OPENING = "|".join(sorted({word[:3] for word in _VALUES} | {r"a\ "}))
_WORD = re.compile(r"[a-z]+")


def value_of_words(text: str) -> Fraction:
    """Returns the value of a text that matches `NUMBER_IN_WORDS`."""
    total, group = 0, 0
    for word in _WORD.findall(text.lower()):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in SCALES:
            total, group = total + (group or 1) * SCALES[word], 0
        elif denominator := _DENOMINATORS.get(word.removesuffix("s")):
            return Fraction(total + group, denominator)
        else:
            group += _VALUES.get(word, 0)
    return Fraction(total + group)
