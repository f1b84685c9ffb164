"""Python source as data: constants and arithmetic are worked out, calls are recorded, nothing is run."""

import ast
import math
import operator
import textwrap
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import Unresolved

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: base**exponent if abs(exponent) <= 400 else math.pow(base, exponent),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": int,
    "float": float,
    "round": lambda number, digits=None: round(number, digits if digits is None else max(-30, digits)),
    "min": min,
    "max": max,
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.sqrt": math.sqrt,
}


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """A call that was written down, never made."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def function(self) -> str:
        return self.name.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"{self.name}(...)"


def read_python(text: str, name: str, known: Mapping[str, Any] | None = None) -> tuple[dict[str, Any], list[Call]]:
    """The names that a module sets over the `known` ones, and its calls, each after those in its arguments."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(textwrap.dedent(text).strip())
        scope = _Scope(known or {})
        for statement in module.body:
            scope.run(statement)
    except SyntaxError as error:
        raise LrschedError(f"{name}: not valid Python: line {error.lineno}: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError):
        raise LrschedError(f"{name}: the Python is nested too deeply, or a number in it is too long.") from None
    return scope.names, scope.calls


def outermost(calls: list[Call]) -> list[Call]:
    """Those of the calls that are not among the arguments of another, at any depth."""
    inner: set[int] = set()
    pending: list[Any] = [argument for call in calls for argument in (*call.args, *call.kwargs.values())]
    while pending:
        value = pending.pop()
        if id(value) in inner:
            continue
        inner.add(id(value))
        if isinstance(value, Call):
            pending += [*value.args, *value.kwargs.values()]
        elif isinstance(value, list | dict):
            pending += value.values() if isinstance(value, dict) else value
    return [call for call in calls if id(call) not in inner]


class _Scope:
    def __init__(self, known: Mapping[str, Any]) -> None:
        self.known = known
        self.names: dict[str, Any] = {}
        self.calls: list[Call] = []

    def run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(node) | ast.Return(ast.expr() as node):
                self.value(node)
            case ast.Assign(targets, node):
                self._assign(targets, self.value(node))
            case ast.AnnAssign(target, _, ast.expr() as node):
                self._assign([target], self.value(node))
            case ast.AugAssign(target, op, node):
                self._assign([target], self.value(ast.BinOp(target, op, node)))
            case ast.FunctionDef(name) | ast.ClassDef(name):
                self.names[name] = Unresolved(f"the code of {name}")
            case ast.If(test, body, orelse) if isinstance(condition := self.value(test), bool):
                for inner in body if condition else orelse:
                    self.run(inner)
            case ast.ImportFrom(module, [ast.alias("*")]):
                self.names["*"] = Unresolved(f"from {module} import *")
            case ast.ImportFrom(module, aliases):
                self.names |= {alias.asname or alias.name: Unresolved(f"imported from {module}") for alias in aliases}
            case _:
                self._forget(statement)

    def _assign(self, targets: list[ast.expr], value: Any) -> None:
        for target in targets:
            if isinstance(target, ast.Name):
                self.names[target.id] = value
            elif isinstance(target, ast.Tuple) and isinstance(value, list) and len(value) == len(target.elts):
                for element, item in zip(target.elts, value, strict=True):
                    self._assign([element], item)
            else:
                self._forget(target)

    def _forget(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.names[node.id] = Unresolved(f"set by the code at line {node.lineno}")

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.names.get(name, self.known.get(name, Unresolved(name)))
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Dict(keys, values) if all(keys):
                numbers = [self.value(key) for key in keys if key]
                if all(isinstance(key, int | float | str) for key in numbers):
                    return dict(zip(numbers, map(self.value, values), strict=True))
            case ast.BinOp(left, op, right):
                return self._arithmetic(_OPERATORS.get(type(op)), [left, right], node)
            case ast.UnaryOp(op, operand):
                return self._arithmetic(_OPERATORS.get(type(op)), [operand], node)
            case ast.Call(function, args, keywords):
                name = ast.unparse(function)
                if name in _FUNCTIONS and not keywords:
                    return self._arithmetic(_FUNCTIONS[name], args, node)
                kwargs = {keyword.arg or "**": self.value(keyword.value) for keyword in keywords}
                self.calls.append(Call(name, [self.value(arg) for arg in args], kwargs))
                return self.calls[-1]
        return Unresolved(ast.unparse(node))

    def _arithmetic(self, function: Callable[..., Any] | None, nodes: list[ast.expr], whole: ast.expr) -> Any:
        operands = [self.value(node) for node in nodes]
        if function and all(isinstance(operand, int | float) and abs(operand) < 1e30 for operand in operands):
            try:
                return function(*operands)
            except (ArithmeticError, TypeError, ValueError):
                pass
        return Unresolved(ast.unparse(whole))
