"""Finds the source of a user's own parts, so that results are not reused once it is edited."""

import ast
import importlib.machinery
import importlib.util
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())

# The source of each imported module, with the spec that tells this import from a later reload.
_imported: dict[str, tuple[object, str]] = {}


def sources(modules: Sequence[str]) -> list[str]:
    """Returns the source of each module, and then of the user's other modules that they import.

    A module is the user's if it is not installed, or if it is in the same package as one of these.
    """
    packages = {name.partition(".")[0] for name in modules}
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name in found or not (spec := _spec(name)) or not str(spec.origin).endswith(".py"):
            continue
        package, path = name.partition(".")[0], Path(str(spec.origin))
        is_library = package not in packages and any(map(path.is_relative_to, _LIBRARIES))
        if not is_library and package != __name__.partition(".")[0]:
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
