"""What an exported program assumes of its inputs' sizes. PyTorch keeps that as lines of Python, which are
read here and never run."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import kiln
from kiln import Expr
from kiln.pytorch._sizes import promoted


def _real(x: Expr) -> Expr:
    return x.astype("float64")


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: _real(a) / _real(b),
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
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
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "min": kiln.minimum,
    "max": kiln.maximum,
    "abs": abs,
    "float": _real,
    "int": lambda x: x.astype("int64"),
    "trunc": lambda x: x.astype("int64"),
    "floor": lambda x: kiln.floor(_real(x)).astype("int64"),
    "ceil": lambda x: kiln.ceil(_real(x)).astype("int64"),
    "round": lambda x: kiln.round(_real(x)).astype("int64"),
    "sqrt": lambda x: kiln.sqrt(_real(x)),
}


def condition_of(guard: str, sizes: Mapping[str, Expr]) -> Expr:
    """`sizes` are by their text in a guard, such as `L['x'].size()[0]`."""

    def apply(function: Callable[..., Expr], *nodes: ast.expr) -> Expr:
        return function(*promoted([evaluate(node) for node in nodes]))

    def evaluate(node: ast.expr) -> Expr:
        if ast.unparse(node) in sizes:
            return sizes[ast.unparse(node)]
        match node:
            case ast.Constant(int(number) | float(number)):
                return _real(Expr(number)) if isinstance(number, float) else Expr(number)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], operand)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))) if exponent > 0:
                return functools.reduce(operator.mul, [evaluate(base)] * exponent)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, operands):
                return functools.reduce(_OPERATORS[type(op)], map(evaluate, operands))
            case ast.Compare(first, comparisons, rest) if all(type(op) in _OPERATORS for op in comparisons):
                links = zip(comparisons, (first, *rest), rest, strict=False)
                return functools.reduce(
                    operator.and_, (apply(_OPERATORS[type(op)], a, b) for op, a, b in links)
                )
            case ast.IfExp(condition, if_true, if_false):
                return apply(functools.partial(kiln.select, evaluate(condition)), if_true, if_false)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), operands) if function := _FUNCTIONS.get(
                name.lstrip("_").removeprefix("sym_")
            ):
                return (
                    apply(function, *operands)
                    if len(operands) == 1
                    else functools.reduce(function, promoted(list(map(evaluate, operands))))
                )
        raise kiln.UnsupportedError(
            f"the program holds only where {guard}, which Kiln cannot check\n"
            "  hint: export it with those sizes fixed"
        )

    return evaluate(ast.parse(guard, mode="eval").body)
