"""Reads one label of a closed set, and finds that set among some questions' gold answers."""

import collections
import re
from collections.abc import Iterable, Sequence

from semicot_jax.answers.parsing.label_set import (
    MAX_LABEL_LENGTH,
    LabelSet,
    Mention,
    folded,
    label_key,
    undecorated,
)
from semicot_jax.answers.parsing.prose import (
    CLOSING_LENGTH,
    CONCLUDING,
    NEGATION,
    REFUSAL,
    REVISION,
    UNUSABLE,
    closing_sentences,
)
from semicot_jax.errors import UserError
from semicot_jax.records import Question

LIST_THEM = "List the labels in task.labels, as in --config.task.labels=billing,bug"

_WORDS_OF_A_SENTENCE = 6
_REACH = 200  # the number of characters after a label in which a second one makes it a hedge

_KIND = r"(?:label|category|class|intent|sentiment|topic)"
_FILLER = re.compile(
    rf"""["'“‘«「(\[<{{:\s]|(?:an?|the|therefore|thus|then|clearly|definitely|simply|indeed|still
         |most|likely|probably|best|{_KIND})\b,?(?=[\s:])""",
    re.VERBOSE,
)
_CLOSERS = r"""["'”’»」)\]>}]*+"""
_REASON = r"""(?:because|since|as(?!\ well)|given|due\ to|based\ on|which|for\ (?:this|the)|here
    |(?:and\ )?not|rather\ than|instead\ of|with\ (?:\w+\ )?confidence)\b"""
# Only these may follow a label. Any other word makes it a part of something else: "card payment".
_ENDING = re.compile(
    rf"""{_CLOSERS}(?:\ (?:{_KIND}|stars?|out\ of\ \d+)\b)?
        (?: [\s✅✓✔\U0001f300-\U0001faff]*+\Z | [.!;:]++{_CLOSERS}(?:\s|\Z)
          | 。 | です | 입니다 | \ \|\ \w+:
          | \ ?— | \ -+\ (?!\d) | \ ?\( | (?<=[)\]])\s | ,?\ {_REASON}
          | ,\s*+(?:"[^"]+":|因为|(?:the|it|this|so|i|they)\b|(?:[^\s,]+\ ){{3}}) )""",
    re.VERBOSE,
)
_DOUBTED = re.compile(
    r"[ ,(]*+(?:if|unless)\b|\W*+(?:or\b|(?:no|not|n/a|unlikely|false)\W*\Z|❌"
    r"|(?:not|does ?n[o']t) (?:appl|relevant|fit|the case))"
)
_ALTERNATIVE = re.compile(
    r"""(?:[,;/|&+(、]|\A\W*|\b(?:or|and|vs|also|maybe|perhaps|possibly|alternatively|otherwise
        |(?:could|might|may)(?:\ \w+)?\ be)\b)\W*(?:an?\ )?\Z""",
    re.VERBOSE,
)
_ALSO = re.compile(r"[,/?]|\W*(?:\w+ )?(?:also|too|possible|equally)\b")
_NEGATED = re.compile(
    r"(?:\b(?:not|no|nor|neither|never|than|instead of)|n't)\b(?:(?!\bbut\b)[^.;:\n]){0,40}\Z"
)
_DENIAL = re.compile(r"\W*(?:not|n't)\b")
_CORRECTION = re.compile(r",? (?:but(?: rather)?|it is|it's) ")
_BULLET = re.compile(r"\s*(?:[-*•>]|#+|\d{1,3}[.)])\s+")
_NUMBERED = re.compile(r"\W*\w{1,2}[.):]\s+\S")
_CLASSIFIES = re.compile(
    r"""\b(?:(?:classif(?:y|ied)|categori[sz]ed?|label(?:l?ed)?|tag(?:ged)?)
           (?:\ \w+){0,3}?\ (?:as|under)
          |(?:falls?|belongs?|fits?)(?:\ best)?\ (?:under|into|in|to))\b""",
    re.VERBOSE,
)
_SO = re.compile(r", (?:so|therefore|thus|hence)\b")
_IS = re.compile(r"\W*(?:(?:it|that|this(?: \w+)?|the (?:overall )?\w+) is|it's)\b")
_UNSURE = re.compile(r"\b(?:if|unless|whether|could|might|may|maybe|perhaps|either|also|some)\b")
_SLIPS = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])|(?<=\w)\.\Z")
_COMMON = frozenset({"other", "others", "none", "no", "yes", "not", "all", "any", "both"})


def stated(statement: str, labels: LabelSet) -> str | None:
    """Returns the label that opens a statement.

    It is `UNUSABLE` if the statement goes on to offer another, and None if it opens with none.
    """
    if label := labels.named(statement):
        return label
    text = folded(statement)
    found = _opening(text, labels)
    if not found:
        correction = _CORRECTION.search(text) if _DENIAL.match(text) else None
        text = text[correction.end() :] if correction else ""
        if not (found := _opening(text, labels)):
            return None
    rest = text[found.end : found.end + _REACH]
    others = (each for each in labels.mentions(rest) if each.label != found.label)
    if _DOUBTED.match(rest) or any(_is_alternative(each, rest) for each in others):
        return UNUSABLE
    return found.label


def denied(statement: str, labels: LabelSet) -> str | None:
    """Returns the label that a statement such as "not billing" rules out."""
    denial = _DENIAL.match(text := folded(statement))
    return stated(text[denial.end() :], labels) if denial else None


def inferred(text: str, labels: LabelSet) -> str | None:
    """Returns the label that a reply without a marker opens with or concludes with."""
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) == 1 and (label := labels.named(lines[0])):
        return label
    sentences = closing_sentences(text)
    if not lines or (sentences and REFUSAL.search(sentences[-1])):
        return None
    closing = labels.named(lines[-1])
    if closing and len(lines) > 1 and listed(lines[-2], labels) not in (None, closing):
        return None
    last = folded(sentences[-1]) if sentences else ""
    cue = CONCLUDING.match(last) or (None if _UNSURE.search(last) else _SO.search(last))
    if cue and not closing:
        closing = _asserted(last[cue.end() :], labels)
    if closing:
        return closing if labels.named(lines[0]) in (None, closing) else None
    # What is left may be a step of the working, so it counts only if it has no rival.
    if len(text) > CLOSING_LENGTH or REVISION.search(text) or not sentences:
        return None
    label = _opens_reply(lines[0], labels) or _asserted(last, labels)
    if not label and _CLASSIFIES.search(first := folded(sentences[0])):
        label = _asserted(first, labels)
    if not label or any(listed(line, labels) not in (None, label) for line in lines):
        return None
    return None if names_another(text, label, labels) else label


def listed(line: str, labels: LabelSet) -> str | None:
    """Returns the label that a line opens with, as an item of a list does."""
    bullet = _BULLET.match(line)
    found = _opening(folded(line[bullet.end() if bullet else 0 :][: 2 * _REACH]), labels)
    return found.label if found else None


def names_another(text: str, label: str, labels: LabelSet) -> bool:
    """Returns whether a text names another label than `label`, other than to rule it out."""
    text = folded(text)
    return any(
        each.label != label
        and (is_distinctive(each.label) or _ENDING.match(text, each.end))
        and not _NEGATED.search(text, max(0, each.start - 50), each.start)
        for each in labels.mentions(text)
    )


def labels_of(questions: Iterable[Question]) -> tuple[str, ...]:
    """Returns the different gold answers of some questions, sorted, as a set of labels.

    Answers that differ only in case, spaces, underscores, hyphens, markup or a final period are one
    label, in its most frequent spelling. It raises a `UserError` if there are fewer than two
    labels, or if they look like free text.
    """
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    origin = ""
    for question in questions:
        answer = (question.answer or "").strip()
        if len(answer) > MAX_LABEL_LENGTH or "\n" in answer:
            raise _free_text(question.origin, answer)
        answer = undecorated(answer)
        if key := label_key(_SLIPS.sub("", answer)):
            spellings[key][answer] += 1
            origin = origin or question.origin
    labels = [spellings[key].most_common(1)[0][0] for key in sorted(spellings, key=_natural)]
    if len(labels) < 2:
        found = (
            f"{origin}: every answer is {labels[0]!r}" if labels else "No question has an answer"
        )
        raise UserError(f"{found}, but data.answer_type=label needs two classes. {LIST_THEM}.")
    single = [next(iter(each)) for each in spellings.values() if each.total() == 1]
    sentences = sum(len(label.split()) >= _WORDS_OF_A_SENTENCE for label in single)
    if 2 * sentences > sum(each.total() for each in spellings.values()):
        raise _free_text(origin, next(iter(next(iter(spellings.values())))))
    return tuple(labels)


def checked(labels: Sequence[str]) -> tuple[str, ...]:
    """Returns `task.labels` without padding. It raises a `UserError` unless they are a set."""
    seen: dict[str, str] = {}
    for label in labels:
        if not (key := label_key(label)) or "\n" in label.strip() or len(label) > MAX_LABEL_LENGTH:
            raise UserError(
                f"task.labels has {label[:80]!r}. Write each label as one line of 1 to "
                f"{MAX_LABEL_LENGTH} characters."
            )
        if key in seen:
            raise UserError(
                f"task.labels has both {seen[key]!r} and {label!r}, which are one label, since "
                "case, spaces and underscores do not count. Remove or rename one."
            )
        seen[key] = label.strip()
    if len(seen) < 2:
        found = f"only {labels[0]!r}" if labels else "none"
        raise UserError(
            f"data.answer_type=label needs two labels or more, but has {found}. {LIST_THEM}."
        )
    return tuple(seen.values())


def _opening(text: str, labels: LabelSet) -> Mention | None:
    """Returns the label that a folded text opens with, after quotes and words such as "clearly"."""
    start = 0
    while start < _REACH:
        found = labels.at(text, start)
        if found and _ENDING.match(text, found.end):
            return found
        if not (filler := _FILLER.match(text, start)):
            break
        start = filler.end()
    return None


def _opens_reply(line: str, labels: LabelSet) -> str | None:
    """Returns the label of a first line, unless it numbers a list or heads a case against it."""
    is_rejected = ":" in line and NEGATION.search(line)
    return None if _NUMBERED.match(line) or is_rejected else stated(line, labels)


def _is_alternative(other: Mention, rest: str) -> bool:
    """Returns whether what follows a label offers a second one, as ", or perhaps spam" does."""
    before = rest[: other.start]
    is_offered = _ALTERNATIVE.search(before) and not _NEGATED.search(before)
    return bool(is_offered) and bool(_ENDING.match(rest, other.end) or _ALSO.match(rest, other.end))


def _asserted(sentence: str, labels: LabelSet) -> str | None:
    """Returns the label of a sentence such as "it is spam" or "I would classify it as spam"."""
    if verb := _CLASSIFIES.search(sentence):
        lead = sentence[: verb.end()]
        is_unsure = NEGATION.search(lead) or _UNSURE.search(lead)
        return None if is_unsure else stated(sentence[verb.end() :], labels)
    if label := labels.named(sentence.lstrip(",: ")):
        return label
    verb = _IS.match(sentence)
    label = stated(sentence[verb.end() :], labels) if verb else None
    return label if label and is_distinctive(label) else None


def is_distinctive(label: str) -> bool:
    """Returns False for a label that any text may hold by chance, such as 2, "A" or "other"."""
    key = label_key(label)
    return key not in _COMMON and (sum(map(str.isalpha, key)) > 2 or not key.isascii())


def _natural(key: str) -> list[str]:
    """Returns a sort key by which 2 comes before 10."""
    return [*(part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key)), key]


def _free_text(origin: str, answer: str) -> UserError:
    return UserError(
        f"{origin}: the answer {answer[:80]!r} looks like free text, not like a label. Check "
        "data.columns.answer, or use data.answer_type=text. If it is a label, list all of them in "
        "task.labels."
    )
