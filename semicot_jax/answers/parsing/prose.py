"""Splits text into sentences, and matches the phrases that mean the same for every answer type."""

import operator
import re

# A reader returns this for a statement that gives no single usable answer ("4 or 9", "3/0"). It
# ends the search for an answer, unlike None, which means that the statement is not about one.
UNUSABLE = ""

CLOSING_LENGTH = 4000  # the number of characters at a chain's end in which its conclusion is sought

SENTENCE_END = re.compile(
    r"""[\n。！？!?.]
        (?: (?<=[\n。！？])
          | (?<=[!?])(?=\s+[^\W\d]|\s*\n)
          | (?<=\.)(?<!\b[DMS]r\.)(?<!\b[MRv]s\.)(?<!\bMrs\.)(?<!\bSt\.)(?<!\bsq\.)(?<!\bapprox\.)
            (?<!\b[A-Za-z]\.[A-Za-z]\.)(?<!\\right\.)["'”’*]{0,3}(?=\s)
            (?!(?<=\d\.)\ (?:Januar|Februar|März|April|Mai|Ju[nl]i|August|\w+ber)\ \d{4}) )""",
    re.VERBOSE,
)
_AT_SENTENCE_END = re.compile(f"({SENTENCE_END.pattern})", re.VERBOSE)
REFUSAL = re.compile(
    r"""\b(?=[acimnwy])  # this rules out most words quickly
        (?: (?: (?:i|we|one|you)\s+(?:can\s?not|can['’]t)
                | (?:am|m|we\s+are)\s+unable\s+to | (?:impossible|not\s+possible|no\s+way)\s+to )
              \s+(?:\w+ly\s+)?
              (?:tell|say|know|answer|determine|solve|calculate|compute|help|assist|provide)
            | (?:can\s?not|can['’]t)\s+be\s+(?:\w+ly\s+)?
              (?:determined|known|answered|solved|calculated|computed)
            | (?:not|n['’]t)\s+(?:have\s+|provide\s+|give\s+)?(?:enough|sufficient)\s+(?:info|data)
            | insufficient\s+(?:info|data) | need\s+more\s+(?:info|context|details)
            | i\s+(?:do\s+not|don['’]t)\s+know | i(?:['’]m|\s+am)\s+(?:not\s+sure|unsure)
            | (?:nobody|no\s+one)\s+knows )
      | ^(?:unknown|unclear|undefined|uncertain|undetermined|indeterminate|n/a)\b""",
    re.VERBOSE | re.IGNORECASE,
)
NEGATION = re.compile(
    r"\b(?:not|never|neither|nor|cannot|incorrect|wrong|too|(?:eliminat|exclud)\w+|ruled? out)\b"
    r"|n['’]t\b|❌|错误|不对|不正确|아니|아닙",
    re.IGNORECASE,
)
UNFINISHED = re.compile(  # this matches the end of a text that stops within a sentence or formula
    r"(?:\d ?[-+*×÷/=]|\\(?:sqrt|d?frac|boxed|cdot|times|left)|Step \d+:"
    r"| (?:the|and|by|of|to|with|that|because|but|should|we|I))\s*\Z"
)
CONCLUDING = re.compile(
    r"\W*(?:so|therefore|thus|hence|finally|overall|consequently|in (?:total|all|conclusion)"
    r"|(?:this|that) (?:means|leaves|makes|gives))\b",
    re.IGNORECASE,
)
REVISION = re.compile(
    r"\b(?:wait|actually|oops|hold on|forgot|correction|on reflection|on second thought)\b",
    re.IGNORECASE,
)
MODAL = r"(?:would|must|should|has\ to)\ be"
_REASON = re.compile(r"\s(?:because|since|given that)\b|,\s(?:as|not|rather than)\s", re.IGNORECASE)
_SIGN_OFF = re.compile(
    r"\W*(?:(?:i )?hope|(?:please )?let me know|feel free|if you (?:have|need|want)|thanks?\b"
    r"|would you like|do you (?:want|need)|is there anything|good luck)",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"\n[ \t#*]{0,8}+(?:\d{1,2}[.)]\**(?=[ \t]+\S)|[-•](?=[ \t]))")
_STEP_NUMBER = re.compile(r"[Ss]tep \d{1,2}\b[:.]?")
_HAS_CONTENT = re.compile(r"\w")


def without_reason(statement: str) -> str:
    """Returns a statement without its reason, so that "12 because 3 were lost" gives "12"."""
    reason = _REASON.search(statement)
    return statement[: reason.start()] if reason else statement


def closing_sentences(text: str) -> list[str]:
    """Returns a chain's last sentences, without list numbers, questions and closing courtesies."""
    if len(text) > CLOSING_LENGTH:
        # The cut may fall inside a number, so the first word goes too.
        text = text[-CLOSING_LENGTH:].partition(" ")[2]
    text = _LIST_NUMBER.sub("\n", f"\n{text}\n")
    if "tep " in text:
        text = _STEP_NUMBER.sub("", text)
    pieces = _AT_SENTENCE_END.split(text)  # sentences alternate with their final punctuation
    sentences = [
        sentence
        for sentence in map(str.strip, map(operator.add, pieces[::2], pieces[1::2]))
        if sentence
        and sentence[-1] not in "?？"
        and (sentence[0].isalnum() or _HAS_CONTENT.search(sentence))
    ]
    while sentences and _SIGN_OFF.match(sentences[-1]):
        sentences.pop()
    return sentences
