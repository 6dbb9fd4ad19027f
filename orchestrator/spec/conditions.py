"""The `where` language: a Python expression over params, with no loops and no access to objects."""

import ast
import functools
import math
import operator
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

from orchestrator.spec import limits
from orchestrator.spec.problems import suggest

_MAX_INTEGER_BITS = 256
_MAX_DEPTH = 50


def _bounded(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Arithmetic on numbers alone, and of bounded size, so that no condition can take long."""

    def apply(left: Any, right: Any) -> Any:
        if not isinstance(left, int | float) or not isinstance(right, int | float):
            raise TypeError("arithmetic needs numbers")
        if operation is operator.pow and abs(right) > _MAX_INTEGER_BITS:
            raise OverflowError("the exponent is too large")
        result = operation(left, right)
        if isinstance(result, int) and result.bit_length() > _MAX_INTEGER_BITS:
            raise OverflowError("the result is too large")
        return result

    return apply


_OPERATORS = {
    "Add": _bounded(operator.add),
    "Sub": _bounded(operator.sub),
    "Mult": _bounded(operator.mul),
    "Div": _bounded(operator.truediv),
    "FloorDiv": _bounded(operator.floordiv),
    "Mod": _bounded(operator.mod),
    "Pow": _bounded(operator.pow),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "all": all,
    "any": any,
    "len": len,
    "log2": math.log2,
    "max": max,
    "min": min,
    "prod": lambda values: functools.reduce(_OPERATORS["Mult"], values, 1),
    "sum": math.fsum,
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_GLOBALS = {"__builtins__": {}, **_OPERATORS, **_FUNCTIONS}
_PASSED_THROUGH = (
    *(ast.Expression, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Constant, ast.List),
    *(ast.Subscript, ast.Slice, ast.boolop, ast.unaryop, ast.cmpop, ast.Load),
)


class MissingValue(ValueError):
    """The condition names a param or key that these values lack."""


class Condition:
    """Raises ValueError, when made or called, with a message for the spec's writer."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        if len(text) > limits.MAX_CONDITION_CHARS:
            raise ValueError(f"longer than {limits.MAX_CONDITION_CHARS:,} characters; split it")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                parsed = ast.parse(" ".join(text.splitlines()).strip(), mode="eval")
                _check_is_a_test(parsed.body)
                tree = _Rewriter(names).visit(parsed)
                self._code = compile(ast.fix_missing_locations(tree), "<where>", "eval")
            except SyntaxError as error:
                fix = "compare with ==, and join with and/or/not"
                if "character" in error.msg:
                    fix = "type plain quotes, spaces and operators"
                raise ValueError(f"not an expression ({error.msg}); {fix}") from None
            except (RecursionError, MemoryError):
                raise ValueError("nested too deeply; split it") from None

    def __call__(self, values: Mapping[str, Any]) -> bool:
        try:
            return bool(eval(self._code, _GLOBALS, {"values": values}))
        except KeyError as error:
            raise MissingValue(f"there is no {error}") from None
        except (ArithmeticError, IndexError, TypeError) as error:
            raise ValueError(str(error)) from None


def _check_is_a_test(node: ast.expr) -> None:
    """Python takes `a > 1, b > 1` and `n == 1 or 2` as always true, which would keep every case."""
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            _check_is_a_test(value)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        _check_is_a_test(node.operand)
    elif isinstance(node, ast.Tuple):
        raise ValueError("a comma does not join tests; use `and`, and write 1000 for 1,000")
    elif isinstance(node, ast.List) or (
        isinstance(node, ast.Constant) and not isinstance(node.value, bool)
    ):
        raise ValueError(
            f"`{ast.unparse(node)}` is a value, not a test; write `n == 1` or `n in [1, 2]`"
        )


class _Rewriter(ast.NodeTransformer):
    """Refuses every construct that is not listed, and turns names and dots into look-ups."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._depth = 0

    def visit(self, node: ast.AST) -> Any:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise RecursionError
        rewritten = super().visit(node)
        self._depth -= 1
        return rewritten

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _PASSED_THROUGH):
            raise ValueError(f"`{ast.unparse(node)}` is not allowed in a condition")
        return super().generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._names:
            return ast.Subscript(ast.Name("values", ast.Load()), ast.Constant(node.id), ast.Load())
        if node.id in _CONSTANTS:
            return ast.Constant(_CONSTANTS[node.id])
        raise ValueError(
            f"`{node.id}` is not a param (text needs quotes); " + suggest(node.id, self._names)
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Subscript(self.visit(node.value), ast.Constant(node.attr), ast.Load())

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        # Params hold lists, which no tuple would equal.
        return ast.List([self.visit(item) for item in node.elts], ast.Load())

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        by_value = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}
        node.ops = [by_value.get(type(op), op) for op in node.ops]
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        name = type(node.op).__name__
        if name not in _OPERATORS:
            return self.generic_visit(node)
        return self._call(name, [node.left, node.right])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func)
        if name not in _FUNCTIONS or node.keywords:
            raise ValueError(f"`{name}` cannot be called so; {suggest(name, _FUNCTIONS)}")
        return self._call(name, node.args)

    def _call(self, name: str, arguments: list[ast.expr]) -> ast.expr:
        return ast.Call(ast.Name(name, ast.Load()), [self.visit(each) for each in arguments], [])
