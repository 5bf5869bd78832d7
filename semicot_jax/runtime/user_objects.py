"""Hashes a user's object by what it does, for one that no module of theirs defines by name.

A function from a notebook has no file, and a closure's source says nothing of its values.
"""

import copyreg
import dis
import hashlib
import types
from collections.abc import Iterator
from typing import Any

from semicot_jax.runtime import user_code

_DEEPEST = 40


def digest(value: Any) -> str:
    """Returns a hash of an object, with the code and the variables that its functions use.

    It does not depend on the process, or on where in a script or a notebook the code stands.
    """
    return _digest(value, {}, 0)


def _digest(value: Any, seen: dict[int, tuple[Any, str]], depth: int) -> str:
    if isinstance(value, str | bytes | int | float | complex | None):
        return hashlib.sha256(ascii(value).encode()).hexdigest()
    if id(value) not in seen:
        seen[id(value)] = value, "itself"  # keeps the object alive, so that its id is not reused
        parts = [_digest(part, seen, depth + 1) for part in _parts(value) if depth < _DEEPEST]
        parts = sorted(parts) if isinstance(value, set | frozenset) else parts
        seen[id(value)] = value, _digest(" ".join([type(value).__name__, *parts]), seen, depth)
    return seen[id(value)][1]


def _parts(value: Any) -> list[Any]:
    """Returns the values that decide how an object behaves."""
    match value:
        case list() | tuple() | set() | frozenset():
            return [*value]
        case dict():
            return [*value.items()]
        case types.CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case types.ModuleType():
            return [value.__name__, *_sources(value.__name__)]
        case types.FunctionType():
            return _function_parts(value)
        case type() if value.__module__ == "__main__":
            members = {n: v for n, v in vars(value).items() if callable(v) or n[:2] != "__"}
            return [value.__bases__, members]
        case type():
            return [value.__qualname__, *_sources(value.__module__)]
        case property():
            return [value.fget]
        case types.MethodType():
            return [value.__func__, value.__self__]
    if wrapped := getattr(value, "__wrapped__", None):  # such as a cached or static function
        return [wrapped]
    try:  # the state that `pickle` would save
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # a lock, a connection or an open file
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [[*part] if isinstance(part, Iterator) else part for part in reduced]


def _function_parts(function: types.FunctionType) -> list[Any]:
    cells = [cell for cell in function.__closure__ or () if cell != types.CellType()]
    parts: list[Any] = [function.__defaults__, function.__kwdefaults__]
    parts += [cell.cell_contents for cell in cells]
    if user_code.is_library(function.__module__ or ""):
        return [function.__module__, function.__qualname__, *parts]
    code, variables = function.__code__, function.__globals__
    parts += [code, *_sources(function.__module__ or "")]
    for name, is_import in _outer_names(code):
        parts += _sources(name) if is_import else [variables.get(name)]
    return parts


def _outer_names(code: types.CodeType) -> Iterator[tuple[str, bool]]:
    """Yields each global variable that code reads, and with True each module that it imports."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "IMPORT_NAME"):
            yield step.argval, step.opname == "IMPORT_NAME"
        elif isinstance(step.argval, types.CodeType):
            yield from _outer_names(step.argval)


def _sources(module: str) -> list[str]:
    """Returns the source of a user's module. A script has none, since most of it is unrelated."""
    return (
        [] if module == "__main__" or user_code.is_library(module) else user_code.sources([module])
    )
