"""Extracts the label that a chain ends with, from its statements or else from its conclusion."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from semicot_jax.answers import prompts
from semicot_jax.answers.extract import FOLLOW_UP
from semicot_jax.answers.parsing import retractions
from semicot_jax.answers.parsing.json_reply import is_json
from semicot_jax.answers.parsing.label_set import LabelSet, label_key
from semicot_jax.answers.parsing.markers import (
    REMARK,
    Statement,
    find_statements,
    is_disbelieved,
    with_nouns,
)
from semicot_jax.answers.parsing.prose import (
    CLOSING_LENGTH,
    REFUSAL,
    REVISION,
    UNUSABLE,
    closing_sentences,
    without_reason,
)
from semicot_jax.answers.parsing.scope import has_statement, is_unfinished_thought, own_scope
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.answers.readers import label as reader
from semicot_jax.records import Chain, Question

_LABEL_NOUNS = "label|category|classification|class"
# These may name another property of the text than the one that is asked for.
_OTHER_NOUNS = """intent|sentiment|topic|emotion|type|tag|rating|score|grade|priority|severity
    |stance|relation(?:ship)?|language|department|team|queue|prediction|decision|conclusion|result
    |output|kategorie|categor[ií]a|catégorie|etiqueta|категория|класс|метка"""
_MARKERS = with_nouns(
    rf"""(?i:(?<![^\W_])(?:(?P<label_noun>{_LABEL_NOUNS})|{_OTHER_NOUNS})(?![^\W_])
             (?:\ (?:for|of)\ (?:this|the)\ \w+(?:\ (?!is|would|should)\w+)?)?)
         |类别|分类|标签|情感|カテゴリー?|分類|ラベル|분류""",
    elements=_LABEL_NOUNS,
)
_PLAINLY = re.compile(
    r"(?:\A|[\n.,:;!{(]|\b(?:the|my|so|its|final|correct|right|best|predicted|appropriate|likely"
    r"""|suitable|fitting|overall|corrected|revised|therefore|thus))[\s*_#>"'`-]*\Z""",
    re.IGNORECASE,
)
_OF_ANOTHER = re.compile(
    r"\b(?:sub|second\w*|alternat\w+|possible|potential|candidate|other|another|original|initial"
    r"|given|example|confidence|rejected|not(?: the)?|\w+n['’]t (?:use|pick|choose))[\s*_-]*\Z",
    re.IGNORECASE,
)
_THEREFORE = re.compile(r"\b(?:so|therefore|thus|hence),? (?:\w+ ){0,2}\Z", re.IGNORECASE)
_DESCRIPTION = re.compile(r"(?:for|about|used|meant|appropriate|suitable|chosen|the best)\b")
_WORD = re.compile(r"\w")
_MAX_WORDS_OF_A_VALUE = 3
_LINE = 500  # the number of characters of a statement's line that are read


class _Claim(NamedTuple):
    """A statement with what `reader.stated` makes of it. A `weak` one may be about anything."""

    statement: Statement
    label: str | None
    weak: bool


@dataclasses.dataclass(frozen=True)
class _HasAnswered:
    """Says whether the start of a chain has given an answer. Equal ones share a cached scope."""

    labels: LabelSet

    def __call__(self, text: str) -> bool:
        has_claim = any(claim.label is not None for claim in _claims(text, self.labels))
        return has_claim or has_statement(text) or bool(reader.inferred(text, self.labels))


def own_part(text: str, question: Question, labels: LabelSet) -> str:
    """Returns a chain's text up to where it ends its turn or goes on to another question."""
    return own_scope(text, question, _HasAnswered(labels)).written


def read_answer(chain: Chain, question: Question, labels: LabelSet) -> str | None:
    """Returns the label that a chain gives as its answer, as the set spells it, or None."""
    scope = own_scope(chain.text, question, _HasAnswered(labels))
    if is_unfinished_thought(chain, scope):
        return None
    text = scope.reply.rstrip(" :").removesuffix(FOLLOW_UP) if not chain.truncated else scope.reply
    claims = [*_claims(text, labels)]
    if not claims and "{" in scope.written:  # a JSON object with fields besides the label
        visible = split_chain(scope.written).visible
        if claims := [*_claims(visible, labels)]:
            text = visible
    is_cut = chain.truncated or scope.interrupted
    claim = _deciding([each for each in claims if not each.weak], text, labels, chain.truncated)
    if claim is None:
        return None if is_cut else _unmarked(text, claims, labels)
    statement = claim.statement
    if claim.label is None:  # "Answer:" may head a whole reply
        is_prose = len(without_reason(statement.text).split()) > _MAX_WORDS_OF_A_VALUE
        is_heading = is_prose and statement.kind in ("label", "phrase") and not is_cut
        return reader.inferred(text[statement.start :], labels) if is_heading else None
    if end := _retraction_end(text, statement):
        return None if is_cut else reader.inferred(text[end:].lstrip(" .,!"), labels)
    after = "" if is_cut else text[statement.end :]
    concluded = reader.inferred(after, labels) if after.strip() else None
    if concluded and concluded != claim.label and reader.is_distinctive(concluded):
        return None
    return None if _is_revised(claim, text, labels) else claim.label or None


def needs_follow_up(text: str, question: Question, labels: LabelSet) -> bool:
    """Returns whether a finished chain gave no label, and neither refused nor gave another."""
    scope = own_scope(text, question, _HasAnswered(labels))
    if not scope.is_open or read_answer(Chain(text, "stop"), question, labels):
        return False
    if any(not each.weak and _is_value(each) for each in _claims(scope.reply, labels)):
        return False
    sentences = closing_sentences(scope.reply)
    return bool(sentences) and not REFUSAL.search(sentences[-1])


def end_with_answer(chain: str, answer: str, labels: LabelSet) -> str:
    """Appends "The answer is X.", unless the chain already ends with that label."""
    if read_answer(Chain(chain, "stop"), Question("", ""), labels) != answer:
        return f"{chain}\n{prompts.end_with_answer('', answer)}".lstrip()
    is_stated = prompts.without_closing_value(chain, answer) != chain
    is_ended = is_stated or is_json(split_chain(chain).reply)
    return chain if is_ended else prompts.end_with_answer(chain, answer)


def _is_value(claim: _Claim) -> bool:
    words = without_reason(claim.statement.text).split()
    return not claim.statement.aside and len(words) <= _MAX_WORDS_OF_A_VALUE


def _claims(text: str, labels: LabelSet) -> Iterator[_Claim]:
    """Yields the statements that may give a label, from the last to the first."""
    for statement in find_statements(text, _MARKERS):
        marker = statement.marker
        lead = text[max(0, marker.start() - 30) : marker.start()]
        if is_disbelieved(statement) or (marker["noun"] and _OF_ANOTHER.search(lead)):
            continue
        label = _stated(statement, text, labels)
        if statement.kind == "tag" and (not label or _WORD.search(text, statement.end)):
            continue  # a heading
        is_idle = not statement.text or (marker["noun"] and _DESCRIPTION.match(statement.text))
        if is_idle and not label and statement.kind in ("label", "phrase"):
            continue
        is_meant = REMARK.match(statement.text) or _THEREFORE.search(lead)
        if is_meant and label and not statement.modal:  # a label may be a word such as "correct"
            statement = statement._replace(aside=False)
        is_plain = not marker["noun"] or _PLAINLY.search(lead)
        if is_plain or not label or reader.is_distinctive(label):  # "Food score: 5" is a step
            is_strong = is_plain and (marker["label_noun"] or not marker["noun"])
            yield _Claim(statement, label, weak=not is_strong)


def _stated(statement: Statement, text: str, labels: LabelSet) -> str | None:
    """Reads a statement to the end of its line, since a label may have a period in it."""
    if statement.kind in ("box", "field"):
        lines = [*filter(str.strip, statement.text.splitlines()), ""]
    else:
        line, _, rest = text[statement.start : statement.start + _LINE].partition("\n")
        lines = [line.partition("</")[0], rest.partition("\n")[0]]
    label = reader.stated(lines[0], labels)
    is_list = label and len(lines) > 1 and _continues_list(lines[1], label, labels)
    return UNUSABLE if is_list else label


def _continues_list(line: str, label: str, labels: LabelSet) -> bool:
    item = line.strip().removeprefix("or ").removeprefix("- ").removeprefix("* ")
    return labels.named(item) not in (None, label)


def _deciding(claims: list[_Claim], text: str, labels: LabelSet, truncated: bool) -> _Claim | None:
    """Returns the last claim that is no aside and no denial, unless the others undo it."""
    denials: list[_Claim] = []
    ordinary: list[_Claim] = []
    for claim in claims:
        if claim.statement.aside:
            continue
        if claim.label is None and (denied := reader.denied(claim.statement.text, labels)):
            denials += [] if ordinary else [claim._replace(label=denied)]
        else:
            ordinary.append(claim)
    if not ordinary:
        return None
    last, *earlier = ordinary
    if truncated and not last.statement.complete:
        # A model that loops is cut off while it repeats a label that it has already given.
        repeated = label_key(earlier[0].label or "") if earlier else ""
        is_loop = repeated and repeated.startswith(label_key(last.statement.text))
        return earlier[0] if is_loop else last._replace(label=UNUSABLE)
    is_denied = any(denial.label == last.label for denial in denials)
    is_listed = earlier and _are_listed(earlier[0], last, text)
    return last._replace(label=UNUSABLE) if is_denied or is_listed else last


def _are_listed(first: _Claim, second: _Claim, text: str) -> bool:
    """Returns whether one marker gives two labels in a row, with no reasoning between them."""
    one, other = first.statement, second.statement
    if first.label in (None, second.label) or one.marker[0] != other.marker[0]:
        return False
    between = re.sub(r"</\w+>|\b(?:or|and|\d+)\b", "", text[one.end : other.marker.start()][:100])
    return one.kind != "phrase" and not (_WORD.search(between) or REVISION.search(one.text))


def _retraction_end(text: str, statement: Statement) -> int | None:
    """Returns where a chain has called a statement wrong, in its own sentence or after it."""
    within = retractions.retraction_end(text, statement._replace(end=statement.start))
    return within or retractions.retraction_end(text, statement)


def _is_revised(claim: _Claim, text: str, labels: LabelSet) -> bool:
    """Returns whether a chain has second thoughts after a claim, and names another label."""
    start = claim.statement.start
    doubt = REVISION.search(text, start, start + CLOSING_LENGTH)
    rest = text[doubt.end() : doubt.end() + CLOSING_LENGTH] if doubt else ""
    return bool(claim.label and rest) and reader.names_another(rest, claim.label or "", labels)


def _unmarked(text: str, claims: list[_Claim], labels: LabelSet) -> str | None:
    """Returns the one label that a reply's weak claims and its conclusion agree on."""
    lasts: dict[str, _Claim] = {}
    for claim in claims:
        if claim.weak and not claim.statement.aside:
            last = lasts.setdefault(claim.statement.marker[0].lower(), claim)
            if claim.label not in (None, last.label) and (last.label or _is_value(last)):
                return None  # they may be about different parts of the text
    found = {reader.inferred(text, labels)}
    for claim in lasts.values():
        statement = claim.statement
        rest = text[statement.end : statement.end + CLOSING_LENGTH]
        if not claim.label:
            found.add(claim.label)
        elif _retraction_end(text, statement) or _is_revised(claim, text, labels):
            found.add(UNUSABLE)
        elif statement.kind == "label" or not reader.names_another(rest, claim.label, labels):
            found.add(claim.label)
    found -= {None}
    return (found.pop() or None) if len(found) == 1 else None
