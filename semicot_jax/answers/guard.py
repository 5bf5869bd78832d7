"""Calls a user's function so that it sees no gold answer, and an error costs only one chain."""

import contextlib
import contextvars
import dataclasses
import inspect
import pickle
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from semicot_jax.errors import UserError
from semicot_jax.records import Question
from semicot_jax.runtime.user_code import described


class Contract(NamedTuple):
    """What one of a task's functions takes and returns.

    Attributes:
        arguments: The names of its positional arguments.
        returns: What it must return, in words.
        accepts: Returns whether a result is of that kind.
        on_error: Takes its first argument, and returns the result that stands in if it raises. If
            that is None, the function is not about one chain, and an error ends the run.
    """

    arguments: tuple[str, ...]
    returns: str
    accepts: Callable[[Any], bool]
    on_error: Callable[[Any], Any] | None = None


def _is(*kinds: Any) -> Callable[[Any], bool]:
    return lambda result: isinstance(result, kinds)


def _is_truth(result: Any) -> bool:
    """Accepts NumPy's and SymPy's truth values too."""
    return not getattr(result, "shape", ()) and result in (True, False)


def _is_verdict(result: Any) -> bool:
    return bool(result) if isinstance(result, str) else result is None or _is_truth(result)


def _is_list_of_texts(result: Any) -> bool:
    return isinstance(result, list | tuple | str) and all(map(_is(str), result))


_ANSWER = "a string or None", _is(str, type(None))
_EQUALITY = "True or False", _is_truth, lambda _: False
CONTRACTS = {
    "read_answer": Contract(("chain", "question"), *_ANSWER, lambda _: None),
    "read_gold": Contract(("question",), *_ANSWER),
    "own_part": Contract(("text", "question"), "a string", _is(str), lambda text: text),
    "needs_follow_up": Contract(("text", "question"), "anything", _is(object), lambda _: False),
    "equivalent": Contract(("first", "second"), *_EQUALITY),
    "matches_gold": Contract(("answer", "gold"), *_EQUALITY),
    "verify": Contract(
        ("text", "question", "answer"),
        "True, False or the reason for a veto",
        _is_verdict,
        lambda _: False,
    ),
    "prompt": Contract(("question", "demonstrations"), "a string or a list", _is(str, list)),
    "end_with_answer": Contract(("text", "answer"), "a string", _is(str)),
    "classes": Contract(("question",), "a list of strings", _is_list_of_texts),
    "other_type": Contract(("chain", "question"), *_ANSWER, lambda _: None),
}
_BY_NAME = ("read_answer", "verify")  # these may take any of their arguments, and `text`, by name


class Failure(NamedTuple):
    """An error that a function of a user's task raised: the task's field, and the error as text."""

    function: str
    error: str


_noted: contextvars.ContextVar[list[Failure] | None] = contextvars.ContextVar("noted", default=None)


@contextlib.contextmanager
def noting() -> Iterator[list[Failure]]:
    """Yields a list that gets each error that a guarded function absorbs within the block."""
    failures: list[Failure] = []
    outer, token = _noted.get(), _noted.set(failures)
    try:
        yield failures
    finally:
        _noted.reset(token)
        if outer is not None:
            outer += failures


@dataclasses.dataclass(frozen=True)
class Guarded:
    """A user's function. If it raises on a chain, the call returns a harmless result instead.

    A result of the wrong type is a mistake in the function, whatever the chain, and ends the run.

    Attributes:
        function: The user's function.
        field: The field of `Task` that holds it.
        keywords: If it takes its arguments by name, those that it takes.
        load: A function and its arguments, with which a worker process gets this object. Without
            it, the function runs only in this process.
    """

    function: Callable[..., Any]
    field: str
    keywords: tuple[str, ...] | None = None
    load: tuple[Callable[..., "Guarded"], tuple[Any, ...]] | None = None

    @classmethod
    def of(cls, function: Any, field: str, load: Any = None) -> "Guarded":
        """Guards a function, or raises a `UserError` if it cannot take the field's arguments."""
        names = CONTRACTS[field].arguments
        named = {"chat": True, "instruct": True} if field == "prompt" else {}
        wanted = f"It must be a function that takes ({', '.join([*names, *named])})."
        if not callable(function):
            raise UserError(f"The task's {field} is {reprlib.repr(function)}. {wanted}")
        try:
            signature = inspect.signature(function)
        except ValueError:  # a compiled function may have none
            return cls(function, field, load=load)
        taken = signature.parameters
        offered = {*names, "text"} if field in _BY_NAME else set()
        keywords = tuple(name for name in taken if name in offered)
        is_open = any(each.kind is each.VAR_POSITIONAL for each in taken.values())
        if keywords and not is_open and _binds(signature, **dict.fromkeys(keywords)):
            return cls(function, field, keywords, load)
        is_swapped = any(a != b and a in names for a, b in zip(taken, names, strict=False))
        if is_swapped or not _binds(signature, *names, **named):
            raise UserError(f"The task's {field} takes ({', '.join(taken)}). {wanted}")
        return cls(function, field, load=load)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        contract = CONTRACTS[self.field]
        given = dict(zip(contract.arguments, arguments, strict=False))
        question: Question | None = given.get("question")
        if question and self.field != "read_gold":
            given["question"] = question.without_gold()
        try:
            if self.keywords:
                given |= {"text": given["chain"].text} if "chain" in given else {}
                result = self.function(**{name: given[name] for name in self.keywords})
            else:
                result = self.function(*given.values(), **named)
        except (Exception, SystemExit) as error:  # a verifier may run code that a model wrote
            if not contract.on_error:
                raise self._mistake(question, f"raises {described(error)}. Correct it.") from error
            if (failures := _noted.get()) is not None:
                failures.append(Failure(self.field, described(error)))
            return contract.on_error(arguments[0])
        if not contract.accepts(result):
            found = f"{reprlib.repr(result)} (of type {type(result).__name__})"
            raise self._mistake(question, f"returns {found}, but must return {contract.returns}.")
        return result

    def __reduce__(self) -> Any:
        if not self.load:
            raise pickle.PicklingError("A task that was given as an object stays in its process.")
        return self.load

    def _mistake(self, question: Question | None, what: str) -> UserError:
        where = f"{question.origin}: the" if question and question.origin else "The"
        return UserError(f"{where} task's {self.field} {what}")


def _binds(signature: inspect.Signature, *arguments: Any, **named: Any) -> bool:
    try:
        signature.bind(*arguments, **named)
    except TypeError:
        return False
    return True
