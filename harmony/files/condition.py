"""Conditions on a row, such as `tokens > 8000 and metadata.lang == "de"`.

The syntax is Python's, but nothing is run as Python: the tree becomes closures that can only look
at JSON. A dot takes a key. On a list it takes that key of each item, and what is missing is None.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from harmony.errors import InputError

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
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
}


class Condition:
    """`names` are those that the text mentions."""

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
        self.names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}

    def holds(self, names: Names) -> bool:
        return bool(self._term(names))


def _term(node: ast.AST, depth: int) -> Term:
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
            return _joined([applied(_OPERATORS[type(op)], a, b) for op, a, b in pairs], False)
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            if len(arguments) != 1 + (name == "matches"):
                raise InputError(f"In the filter, {name} has the wrong number of arguments.")
            if name == "matches":
                _check_pattern(arguments[1])
            return applied(_FUNCTIONS[name], *arguments)
        case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]) if isinstance(
            loop.target, ast.Name
        ):
            tests = _joined(list(map(inner, loop.ifs)), stops_at=False)
            return _each(loop.target.id, inner(loop.iter), tests, inner(item))
    raise InputError(
        f"A filter cannot hold {ast.unparse(node)}. Its functions are {', '.join(_FUNCTIONS)}."
    )


def _check_pattern(node: ast.AST) -> None:
    if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
        raise InputError('In the filter, matches takes a pattern in quotes: matches(id, "^a").')
    try:
        re.compile(node.value)
    except re.error as error:
        raise InputError(f"The filter's pattern cannot be read: {error}.") from None


def _or_none(function: Callable[..., Any], values: list[Any]) -> Any:
    """Rows differ, so one that lacks a field or holds another type there just does not match."""
    try:
        return function(*values)
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return None


def _field(value: Any, key: str) -> Any:
    if isinstance(value, list):
        found = [_field(item, key) for item in value]
        return [part for item in found for part in (item if isinstance(item, list) else [item])]
    return value.get(key) if isinstance(value, Mapping) else None


def _item(value: Any, index: Any) -> Any:
    return _field(value, index) if isinstance(index, str) else value[index]


def _joined(terms: list[Term], stops_at: bool) -> Term:
    def evaluate(names: Names) -> Any:
        value: Any = not stops_at
        for term in terms:
            if bool(value := term(names)) == stops_at:
                break
        return value

    return evaluate


def _each(name: str, source: Term, test: Term, item: Term) -> Term:
    def evaluate(names: Names) -> list[Any]:
        def scope(value: Any) -> Names:
            return lambda asked: value if asked == name else names(asked)

        values = source(names)
        scopes = map(scope, values if isinstance(values, list | Mapping) else ())
        return [item(inside) for inside in scopes if test(inside)]

    return evaluate
