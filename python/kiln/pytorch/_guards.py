"""What an exported program assumes of its inputs' sizes. PyTorch keeps that as lines of Python, which are read
here and never run."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import kiln
from kiln import Expr

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: functools.reduce(operator.mul, [base] * int(str(exponent))),
    ast.USub: operator.neg,
    ast.Not: operator.invert,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = {"min": kiln.minimum, "max": kiln.maximum}


def condition_of(guard: str, sizes: Mapping[str, Expr]) -> Expr:
    """`sizes` are by their text in a guard, such as `L['x'].size()[0]`."""

    def evaluate(node: ast.expr) -> Any:
        if ast.unparse(node) in sizes:
            return sizes[ast.unparse(node)]
        match node:
            case ast.Constant(int(number)):
                return Expr(number)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](evaluate(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](evaluate(left), evaluate(right))
            case ast.BoolOp(op, operands):
                return functools.reduce(_OPERATORS[type(op)], map(evaluate, operands))
            case ast.Compare(first, comparisons, rest) if all(type(op) in _OPERATORS for op in comparisons):
                operands = [evaluate(operand) for operand in (first, *rest)]
                links = zip(comparisons, operands, operands[1:], strict=False)
                return functools.reduce(operator.and_, (_OPERATORS[type(op)](a, b) for op, a, b in links))
            case ast.Call(ast.Name(name), operands) if name in _FUNCTIONS:
                return functools.reduce(_FUNCTIONS[name], map(evaluate, operands))
        raise kiln.UnsupportedError(f"the program holds only where {guard}, which Kiln cannot check\n  hint: export it with those sizes fixed")

    condition: Expr = evaluate(ast.parse(guard, mode="eval").body)
    return condition
