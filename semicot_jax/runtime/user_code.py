"""Imports a user's own code, and finds its source, so that no result outlasts an edit of it."""

import ast
import importlib.machinery
import importlib.util
import linecache
import os
import pkgutil
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from semicot_jax.errors import UserError

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_OURS = __name__.partition(".")[0]
_LONGEST_ERROR = 200  # characters

# The source of each imported module, with the spec that tells this import from a later reload.
_imported: dict[str, tuple[object, str]] = {}


def find(field: str, name: str) -> Any:
    """Imports what a config's `field` names as `MODULE:NAME`, from the current directory too."""
    importlib.invalidate_caches()  # a notebook may just have written the module
    if not _spec(name.partition(":")[0].partition(".")[0]) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, SyntaxError) or any(frame.name == "<module>" for frame in frames):
            raise UserError(
                f"{field} is {name!r}, whose module fails with {described(error)}. Correct the "
                "module."
            ) from error
        raise UserError(
            f"{field} is {name!r}: {error}. Write MODULE:NAME, such as mine:NAME for NAME in the "
            "file mine.py. The module must be importable from here."
        ) from error


def described(error: BaseException) -> str:
    """Returns an error on one line, with the last line of the user's code that led to it."""
    text = " ".join(str(error).split())[:_LONGEST_ERROR]
    text = "".join(each if each.isprintable() else "?" for each in text)  # it may quote a chain
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__", ""))
    ]
    where = places[-1] if places and not isinstance(error, SyntaxError) else ""
    return f"{type(error).__name__}{': ' * bool(text)}{text}{where}"


def is_library(module: str) -> bool:
    """Returns whether a module is installed, or is a part of Python or of this package."""
    if (package := module.partition(".")[0]) == "__main__":
        return False
    if package == _OURS or not (spec := _spec(module)):
        return package == _OURS
    path = Path(str(spec.origin))
    return spec.origin in ("built-in", "frozen") or any(map(path.is_relative_to, _LIBRARIES))


def sources(modules: Sequence[str]) -> list[str]:
    """Returns the source of each module, and then of the user's other modules that they import.

    A module is the user's if it is not installed, or if it is in the same package as one of these.
    """
    packages = {name.partition(".")[0] for name in modules} - {_OURS}
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name in found or not (spec := _spec(name)) or not str(spec.origin).endswith(".py"):
            continue
        if name.partition(".")[0] in packages or not is_library(name):
            found[name] = _source(name, spec)
            waiting += [name.rpartition(".")[0], *_imports(found[name], spec.parent)]
    return [found.get(name, "") for name in (*modules, *sorted(found.keys() - set(modules)))]


def _spec(name: str) -> importlib.machinery.ModuleSpec | None:
    """Returns where a module is, or None if the name is not a module's. It imports nothing."""
    if name in sys.modules:
        spec, file = (getattr(sys.modules[name], each, None) for each in ("__spec__", "__file__"))
        # A script that is being run has a file, but no spec.
        return spec or (importlib.util.spec_from_file_location(name, file) if file else None)
    if not (parent := name.rpartition(".")[0]):
        return importlib.util.find_spec(name) if name else None
    folders = getattr(_spec(parent), "submodule_search_locations", None)
    return importlib.machinery.PathFinder.find_spec(name, folders) if folders else None


def _source(name: str, spec: importlib.machinery.ModuleSpec) -> str:
    """Returns a module's source. Python goes on running what it imported, so that is remembered."""
    if name not in _imported or _imported[name][0] is not spec:
        linecache.checkcache(spec.origin)
        _imported[name] = spec, "".join(linecache.getlines(str(spec.origin)))
    return _imported[name][1]


def _imports(source: str, package: str | None) -> Iterator[str]:
    """Yields every name that a source imports, even within a function. Some are not modules."""
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{each.name}" for each in node.names))
    except (SyntaxError, ImportError):  # it has not run yet, and Python will report it if it does
        return
