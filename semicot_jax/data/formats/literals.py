"""Reads a list or a dict that a table's cell holds as text. Nothing in the text is run."""

import ast
import re
from typing import Any

from semicot_jax.data.formats import files

# NumPy prints ['a' 'b'] without a comma, which Python would read as the one text "ab".
_ITEM_END = re.compile(
    r"""('(?:[^'\\]++|\\.)*+(?:'|\\?\Z)|"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)|[\]})])"""
    r"""(\s++(?=['"\[{]|array\(|list\())?""",
    re.DOTALL,
)
_WRAPPERS = re.compile(r"array|list|np\.(str_|bool_?|float\d+|int\d+)")


def parse(text: str) -> list[Any] | dict[str, Any] | None:
    """Returns the list or dict that JSON, Python or NumPy wrote, or None if `text` is neither.

    Example:
        >>> parse("['red' 'blue']"), parse("[1.5, nan]"), parse("[1] is a footnote")
        (['red', 'blue'], [1.5, None], None)
    """
    if not (text := text.strip()).startswith(("[", "{")):
        return None
    for read in (files.JSON.decode, _from_python):
        try:
            return read(text)
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            continue
    return None


def _from_python(text: str) -> Any:
    separated = _ITEM_END.sub(lambda end: end[1] + ("," if end[2] else ""), text)
    tree = ast.parse(separated, mode="eval").body
    if not isinstance(tree, ast.List | ast.Dict):
        raise ValueError("not one list or dict")
    return _value(tree)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [*map(_value, items)]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(k)): _value(v) for k, v in zip(keys, values, strict=True)}
        case ast.Name(id="nan"):
            return None
        case ast.Call(func=name, args=[inner]) if _WRAPPERS.fullmatch(ast.unparse(name)):
            return _value(inner)
    raise ValueError("not a plain value")
