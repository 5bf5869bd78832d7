"""Finds answer markers, such as "the answer is", and the statement that follows each one."""

import functools
import re
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

from semicot_jax.answers.parsing.prose import MODAL, SENTENCE_END

# With these two bounds, everything after the one scan for markers takes constant time.
MAX_STATEMENT_LENGTH = 2000
MAX_MARKERS = 24


class Statement(NamedTuple):
    r"""The text that follows an answer marker.

    Attributes:
        text: The rest of the sentence, or the content of a box or an `<answer>` element.
        kind: The kind of marker. A "label" (`Answer:`) may head a whole solution, and a "tag"
            (`####`, `A:`) may be a heading or an option. So both are trusted less than a "phrase"
            (`the answer is`) or a "box" (`\boxed{}`) or "field" (`<answer>`, or a JSON field).
        marker: The marker's match in the chain.
        start: The position in the chain at which the statement begins.
        end: The position in the chain just after the statement.
        complete: Whether further tokens could not have changed the statement.
        modal: Whether the marker has a verb such as "must be", which may only set a condition.
        aside: Whether it is a hypothetical or a remark, over which an earlier statement wins.
    """

    text: str
    kind: Literal["box", "field", "phrase", "label", "tag"]
    marker: re.Match[str]
    start: int
    end: int
    complete: bool
    modal: bool = False
    aside: bool = False


# Every branch begins with a literal, which lets the scan skip ahead in C.
_MARKER = re.compile(
    r"""\\(?P<box>boxed|fbox)\s?\{
      | <(?P<xml>answer|final_answer)>
      | \#(?P<hashes>\#\#\#)(?!\#)
      | A(?<![^\n]A)(?P<short>:)
      | answer | Answer | ANSWER
      | correct(?<!incorrect)\ (?:option|choice) | Correct\ (?:[Oo]ption|[Cc]hoice)
      | best\ (?:option|choice) | closest\ (?:option|choice) | right\ (?:option|choice)
      | final\ (?:result|choice) | Final\ (?:[Rr]esult|[Cc]hoice) | Verdict | VERDICT
      | respuesta | Respuesta | resposta | Resposta | réponse | Réponse | Antwort | ответ | Ответ
      | risposta | Risposta | antwoord | Antwoord | odpowiedź | Odpowiedź | cevap | Cevap
      | jawaban | Jawaban | đáp\ án | Đáp\ án | उत्तर | الإجابة
      | 答案 | 答え | 正解 | 정답 | 答(?=[:：])
      | 选(?<=[故应以此题案]选)择?(?!项) | 選(?<=[故應]選) | 답(?<!\w답)""",
    re.VERBOSE,
)
_LINK = re.compile(
    r"""(?:\ (?:choice|option|here|then|final|correcta))?
        (?:\ to\ (?:the|this|your|that)\ (?:\w+\ )?(?:question|problem|puzzle|riddle)
           (?:,?\ ["“][^"”\n]{1,300}["”],?)?)?
        (?:\ \([^()\n]{1,40}\) | \ (?:among|from|based\ on)\ (?:(?!\ is\b)[\w ]){1,60}?)?
        (?:,\ (?:therefore|then|thus),)? [*_"}]{0,3}
        (?: (?P<verb>\ (?:is(?!n)|(?:would|must|should|will|has\ to)\ be|was|equals|remains
                         |es|est|é|è|ist|lautet|adalah|là)\b
                    | \ is(?=n['’]t) | \ (?=depends) | s\ are\b
                    | \ ?(?:应该)?[是为為は은] | 】)
            [*_]{0,3}(?:\ ?[:：])?
          | \ ?(?:[:：=]|[-—]\ )(?:\*\*(?=\s))?
          | (?P<heading>\ {0,2}\r?(?=\n)) )""",
    re.VERBOSE | re.IGNORECASE,
)
_HEADING_START = re.compile(r"^[#* ]{0,8}(?:final |the )?\Z", re.IGNORECASE)
_SUPPOSITION = re.compile(
    r"\b(?:(?:if|whether|suppose|assume|assuming|unless)(?: that)? (?:the|our|my|your|this)"
    r"|(?:check|verify|confirm|test)(?:ing)? (?:the|our|my|this)"
    r"|wrong|incorrect|previous|tempting|naive|hope(?: that)? (?:the|this|my)"
    r"|(?:next|second|third|2nd)(?=[ -](?:\Z|best|closest|most))|runner-up)"
    r"[ -](?:final |correct |best |closest |most \w+ )?\Z",
    re.IGNORECASE,
)
_DISBELIEF = re.compile(
    r"(?:(?:not|n['’]t|might|may|could) (?:think|believe|say|assume)|\b(?:I doubt|unlikely))"
    r"(?: that)? the (?:\w+ )?\Z"
)
_MODAL = re.compile(MODAL)
_CONDITION = re.compile(
    r"\b(?:if|unless|otherwise|without)\b|^\W*(?:had|were|note)\b", re.IGNORECASE
)
_WORKING = re.compile(r"\bif (?:we|you|I) (?!had|were)", re.IGNORECASE)  # "if we subtract 8"
_OTHER_ANSWER = re.compile(r"\b(?:this|(?:another|other|alternative)(?: \w+)?) \Z", re.IGNORECASE)
REMARK = re.compile(
    r"(?:\w+ly )?(?:(?:[a-z]+ed|found|given|taken) (?:on|upon|by|from|in|using|with)"
    r"|correct|right|accurate|helpful|useful|clear|consistent|reasonable|well[ -]known)\b"
)
_LEAD_IN = re.compile(
    r"(?:[\s:]|(?:\*\*|\$\$|\\\[|```\w{0,10})(?=[ \t\r]{0,4}\n)|(?<=\n)- ){0,60}+"
)
# A period inside a name ends no sentence: "Mt. Everest", "E. coli", "J. K. Rowling", "John F. Doe".
_SHORTENED = re.compile(
    r"""(?: \b(?:Mt|Ft|Pt|Prof|Gen|Col|Capt|Lt|Sgt|Rev|Gov|Sen|Pres|Ste)\.
          | \b[A-Z]\.(?=\ (?:[a-z]|[A-Z](?:\.|\Z)
                            |(?:[A-Z][\w'-]+\ ?){1,3}(?:[.(\n]|\Z|because|since)))
          | \b(?!Option|Choice|Answer)[A-Z](?:[a-z]+|\.)\ [A-Z]\.(?=\ [A-Z]) )
        (?=\ )(?!\ (?:The|This|That|It|He|She|They|We|So|In|An?\ |I\ )(?![a-z]))""",
    re.VERBOSE,
)
_INSTRUCTION = re.compile(r"\b(?:in|within|inside|using|with|use)\b\W*\Z")  # "put it in \boxed{}"
_BRACE = re.compile(r"\\[{}]|[{}]")
_JOINED_BOX = re.compile(r"\}[\s$]{0,3}(?:\\\))?\s?(,|,? ?or|,? ?and)\s{0,3}(?:\$|\\\( ?)?\Z")
_CLOSED = re.compile(r"(?:[^\d\s.][.!]|\w\*\*\.?|\w[\"”]\.?)\s*\Z|^\W{0,2}\([A-Za-z]\)")


def is_disbelieved(statement: Statement) -> bool:
    """Returns whether words such as "I don't think" come before a statement's marker."""
    return bool(_DISBELIEF.search(_line_before(statement.marker.string, statement.marker, 60)))


def with_nouns(nouns: str, elements: str) -> re.Pattern[str]:
    """Returns the markers, with more `nouns` like "answer" and more names of XML `elements`."""
    pattern = _MARKER.pattern.replace("<xml>", f"<xml>{elements}|")
    return re.compile(f"{pattern}|(?P<noun>{nouns})", re.VERBOSE)


def find_statements(text: str, pattern: re.Pattern[str] = _MARKER) -> Iterator[Statement]:
    """Yields the statements of a chain, from the last to the first."""
    markers = deque(_markers(text, pattern))
    while markers:
        marker = markers.pop()
        if marker["box"]:
            box = _boxes(text, marker, markers)
            if box.text or not _INSTRUCTION.search(_line_before(text, marker, 20)):
                yield box
        elif marker["xml"]:
            yield _tagged(text, marker)
        elif marker["hashes"] or marker["short"]:
            yield _sentence(text, marker, marker.end(), "tag")
        elif marker[0][0] in "选選":  # "so choose" needs no link
            yield _sentence(text, marker, marker.end(), "phrase")
        elif link := _LINK.match(text, marker.end()):
            before = _line_before(text, marker, 36)
            if link["heading"] is not None and not _HEADING_START.search(before):
                continue
            if not _SUPPOSITION.search(before):
                yield _linked(text, marker, link)


@functools.lru_cache(maxsize=2)  # several rules look at the same reply in turn
def _markers(text: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    return list(deque(pattern.finditer(text), maxlen=MAX_MARKERS))


def _line_before(text: str, marker: re.Match[str], reach: int) -> str:
    return text[max(0, marker.start() - reach) : marker.start()].rpartition("\n")[2]


def _linked(text: str, marker: re.Match[str], link: re.Match[str]) -> Statement:
    """Returns the statement after a marker and its link, which is a verb, a colon or a newline."""
    statement = _sentence(text, marker, link.end(), "phrase" if link["verb"] else "label")
    lead = SENTENCE_END.split(_line_before(text, marker, 200))[-1]
    modal = bool(_MODAL.search(link[0]))
    aside = (
        (_CONDITION.search(lead) and (modal or not _WORKING.search(lead)))
        or (modal and _CONDITION.search(statement.text))
        or _OTHER_ANSWER.search(lead)
        or REMARK.match(statement.text)
    )
    return statement._replace(modal=modal, aside=bool(aside))


def _sentence(
    text: str, marker: re.Match[str], start: int, kind: Literal["phrase", "label", "tag"]
) -> Statement:
    """Returns the statement that runs from `start` to the end of its sentence."""
    if lead_in := _LEAD_IN.match(text, start):
        start = lead_in.end()
    window = text[start : start + MAX_STATEMENT_LENGTH]
    stop = SENTENCE_END.search(window)
    while stop and _is_in_name(window, stop.end()):
        stop = SENTENCE_END.search(window, stop.end())
    if stop:
        body, complete = window[: stop.end()], True
    elif start + len(window) < len(text):
        body, complete = window.rpartition(" ")[0], False  # a number must not be cut in two
    else:
        body, complete = window, bool(_CLOSED.search(window))  # "12." may be a cut "12.5"
    statement, closing_tag, _ = body.partition("</")
    complete = complete or bool(closing_tag)
    return Statement(statement.strip(), kind, marker, start, start + len(body), complete)


def _is_in_name(window: str, end: int) -> bool:
    """Returns whether the period just before `end` belongs to an abbreviation in a name."""
    names = (_SHORTENED.match(window, start) for start in range(max(0, end - 20), end - 1))
    return window[end - 1] == "." and any(name and name.end() == end for name in names)


def _tagged(text: str, marker: re.Match[str]) -> Statement:
    """Returns the content of an `<answer>` element, or its first sentence if it is never closed."""
    window = text[marker.end() : marker.end() + MAX_STATEMENT_LENGTH]
    body, closed, _ = window.partition(f"</{marker['xml']}>")
    if not closed:
        return _sentence(text, marker, marker.end(), "phrase")
    return Statement(body.strip(), "field", marker, marker.end(), marker.end() + len(body), True)


def _boxes(text: str, marker: re.Match[str], earlier: deque[re.Match[str]]) -> Statement:
    r"""Reads one box, or a list such as `\boxed{4} or \boxed{9}`, which it pops from `earlier`."""
    statement = _box(text, marker)
    while earlier and earlier[-1]["box"]:
        joint = _JOINED_BOX.search(text, max(0, marker.start() - 20), marker.start())
        previous = _box(text, earlier[-1])
        if not joint or previous.end != joint.start() + 1:
            break
        marker = earlier.pop()
        if previous.text != statement.text:
            joined = f"{previous.text} {joint[1].strip(', ') or ','} {statement.text}"
            statement = statement._replace(text=joined)
    return statement


def _box(text: str, marker: re.Match[str]) -> Statement:
    start, depth = marker.end(), 1
    for brace in _BRACE.finditer(text, start, start + MAX_STATEMENT_LENGTH):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            content = text[start : brace.start()].strip()
            return Statement(content, "box", marker, start, brace.end(), True)
    return Statement("", "box", marker, start, len(text), False)
