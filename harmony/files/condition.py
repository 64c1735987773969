"""Conditions on a row, such as `tokens > 8000 and metadata.lang == "de"`.

The syntax is Python's, but nothing is run as Python: the tree becomes closures that can only look
at JSON. A dot takes a key. On a list it takes that key of each item, and what is missing is None.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from harmony.errors import InputError
from harmony.schema.patterns import PatternError, compile_pattern, matches

Names = Callable[[str], Any]
Term = Callable[[Names], Any]

_MAX_LENGTH = 2000
_MAX_DEPTH = 40
_CONSTANTS = {"true": True, "false": False, "null": None}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: whole is None or part not in whole,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: lambda left, right: float(left) * float(right),  # Never a text a billion times.
    ast.Div: operator.truediv,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (len, any, all, sum, min, max, abs, str, float)},
    "lower": str.lower,
    "matches": lambda text, pattern: matches(pattern, text),
}


class _ContentText(str):
    """A message's content that was saved as parts.

    It is the parts' text, so that one filter finds a word however a row spells its messages. A
    dot, an index or a `for` still reaches the `parts`.
    """

    parts: Any

    def __new__(cls, parts: Any) -> "_ContentText":
        content = super().__new__(cls, _text_of_parts(parts))
        content.parts = parts
        return content


class Condition:
    """A filter that has been checked and compiled. `names` are those that it asks a row for."""

    def __init__(self, text: str) -> None:
        if len(text) > _MAX_LENGTH:
            raise InputError(f"The filter is longer than {_MAX_LENGTH:,} characters.")
        try:
            tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                'The filter cannot be read. Write it as in Python: tokens > 8000 and id == "a1".'
            ) from None
        self._term = _term(tree, 0)
        mentioned = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        loop_variables = {node.id for node in mentioned if isinstance(node.ctx, ast.Store)}
        asked = {node.id for node in mentioned if node not in called}
        self.names = asked - loop_variables - set(_CONSTANTS)

    def holds(self, names: Names) -> bool:
        try:
            return bool(self._term(names))
        except PatternError as error:
            raise InputError(f"In the filter, {error}.") from None


def _term(node: ast.AST, depth: int) -> Term:
    """A function that gives the expression's value, when it is given the values of names."""
    if depth > _MAX_DEPTH:
        raise InputError("The filter nests too deeply.")

    def inner(child: ast.AST) -> Term:
        return _term(child, depth + 1)

    def applied(function: Callable[..., Any], *children: ast.AST) -> Term:
        terms = list(map(inner, children))
        return lambda names: _or_none(function, [term(names) for term in terms])

    match node:
        case ast.Constant(value):
            return lambda _: value
        case ast.Name(name):
            return lambda names: _CONSTANTS[name] if name in _CONSTANTS else names(name)
        case ast.Attribute(owner, key):
            return applied(lambda value: _field(value, key), owner)
        case ast.Subscript(owner, index):
            return applied(_item, owner, index)
        case ast.Slice(lower, upper, step):
            return applied(slice, *(part or ast.Constant(None) for part in (lower, upper, step)))
        case ast.List(items) | ast.Tuple(items):
            return applied(lambda *values: list(values), *items)
        case ast.BoolOp(op, operands):
            return _joined(list(map(inner, operands)), stops_at=isinstance(op, ast.Or))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return applied(_OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return applied(_OPERATORS[type(op)], left, right)
        case ast.Compare(left, ops, others):
            pairs = zip(ops, [left, *others], others, strict=False)
            return _joined(
                [applied(_OPERATORS[type(op)], a, b) for op, a, b in pairs], stops_at=False
            )
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            _check_arguments(name, arguments)
            return applied(_FUNCTIONS[name], *arguments)
        case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]) if isinstance(
            loop.target, ast.Name
        ):
            tests = _joined(list(map(inner, loop.ifs)), stops_at=False)
            return _each(loop.target.id, inner(loop.iter), tests, inner(item))
    raise InputError(
        f"A filter cannot hold {ast.unparse(node)}. Its functions are {', '.join(_FUNCTIONS)}."
    )


def _check_arguments(function: str, arguments: list[ast.expr]) -> None:
    wanted = 2 if function == "matches" else 1
    if len(arguments) != wanted:
        raise InputError(f"In the filter, {function} has the wrong number of arguments.")
    if function == "matches":
        _check_pattern(arguments[1])


def _check_pattern(node: ast.AST) -> None:
    if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
        raise InputError('In the filter, matches takes a pattern in quotes: matches(id, "^a").')
    try:
        compile_pattern(node.value)
    except PatternError as error:
        raise InputError(f"In the filter, {error}.") from None


def _or_none(function: Callable[..., Any], values: list[Any]) -> Any:
    """The function's result, or None if it makes no sense for these values.

    Rows differ, so one that lacks a field or holds another type there just does not match.
    """
    try:
        return function(*values)
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return None


def _field(value: Any, key: str) -> Any:
    """The value under a key. Of a list, that of each item, in one flat list."""
    value = _as_saved(value)
    if isinstance(value, list):
        flat = []
        for item in value:
            found = _field(item, key)
            flat += found if isinstance(found, list) else [found]
        return flat
    if not isinstance(value, Mapping):
        return None
    found = value.get(key)
    if key == "content" and isinstance(found, list | Mapping):
        return _ContentText(found)
    return found


def _item(value: Any, index: Any) -> Any:
    if isinstance(index, str):
        return _field(value, index)
    return value[index] if isinstance(index, slice) else _as_saved(value)[index]


def _as_saved(value: Any) -> Any:
    return value.parts if isinstance(value, _ContentText) else value


def _text_of_parts(content: Any) -> str:
    if isinstance(content, list):
        return "".join(map(_text_of_parts, content))
    if isinstance(content, Mapping):  # A result's block has content of its own.
        inner = (content.get(key) for key in ("text", "parts", "content", "instructions"))
        return _text_of_parts(next(filter(None, inner), None))
    return content if isinstance(content, str) else ""


def _joined(terms: list[Term], stops_at: bool) -> Term:
    """`or` if it `stops_at` true, and `and` if at false. As in Python, it gives an operand."""

    def evaluate(names: Names) -> Any:
        value: Any = not stops_at
        for term in terms:
            value = term(names)
            if bool(value) == stops_at:
                break
        return value

    return evaluate


def _each(name: str, source: Term, test: Term, item: Term) -> Term:
    """`[item for name in source if test]`"""

    def evaluate(names: Names) -> list[Any]:
        def scope(value: Any) -> Names:
            return lambda asked: value if asked == name else names(asked)

        values = _as_saved(source(names))
        if not isinstance(values, list | Mapping):
            return []
        return [item(inside) for inside in map(scope, values) if test(inside)]

    return evaluate
