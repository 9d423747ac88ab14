"""PyTorch's symbolic numbers, which are SymPy formulas, as Kiln's expressions."""

import functools
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any

import sympy
import torch

import kiln
from kiln import Expr, _library
from kiln.pytorch._types import Scalar, typed

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
LARGEST_EXTENT = 2**31 - 1
# Sums of a few such numbers do not overflow.
LARGEST_NUMBER = 2**60
# The typical value of a size that only the data decide.
_UNKNOWN_SIZE = 120


def formula_of(number: Any) -> sympy.Basic:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def fixed_value(number: Any) -> Any:
    """The Python value of a number whose formula has no symbols."""
    return number.node.pytype(number.node.expr) if isinstance(number, SYMBOLIC) else number


def is_given(formula: sympy.Basic, known: Container[sympy.Basic]) -> bool:
    """Whether the formula can be worked out from those that are known."""
    return formula in known or (not formula.is_Symbol and all(is_given(part, known) for part in formula.args))


def typical(number: Any) -> int:
    """Its value when the program was traced."""
    if not isinstance(number, torch.SymInt):
        return int(number)
    return int(number.node.shape_env.optimization_hint(number.node.expr, fallback=_UNKNOWN_SIZE))


def clamped_range(bounds: Any, largest: int) -> tuple[int, int]:
    """The ends of one of PyTorch's ranges, either of which may be infinite."""
    return int(max(bounds.lower, -largest)), int(min(bounds.upper, largest))


def promoted(operands: Sequence[Expr]) -> list[Expr]:
    """As in Python, a float makes floats of the others."""
    has_floats = any(operand.dtype == "float64" for operand in operands)
    return [typed(operand, "float64") if has_floats else operand for operand in operands]


def _folding(function: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    return lambda *operands: functools.reduce(function, promoted(operands))


def _of_reals(function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *operands: function(*(typed(operand, "float64") for operand in operands))


# By the names of SymPy's classes, and of those that PyTorch adds.
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "Add": _folding(operator.add),
    "Mul": _folding(operator.mul),
    "Max": _folding(kiln.maximum),
    "Min": _folding(kiln.minimum),
    "And": _folding(operator.and_),
    "Or": _folding(operator.or_),
    "Not": operator.invert,
    "Abs": abs,
    "Identity": lambda x: x,
    "Equality": _folding(operator.eq),
    "Unequality": _folding(operator.ne),
    "StrictLessThan": _folding(operator.lt),
    "LessThan": _folding(operator.le),
    "StrictGreaterThan": _folding(operator.gt),
    "GreaterThan": _folding(operator.ge),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "CeilDiv": kiln.ceil_div,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Where": kiln.select,
    "ToFloat": _of_reals(lambda x: x),
    "IntTrueDiv": _of_reals(operator.truediv),
    "FloatTrueDiv": _of_reals(operator.truediv),
    "FloatPow": _of_reals(kiln.pow),
    "OpaqueUnaryFn_sqrt": _of_reals(kiln.sqrt),
    "OpaqueUnaryFn_exp": _of_reals(kiln.exp),
    "OpaqueUnaryFn_log": _of_reals(kiln.log),
    "OpaqueUnaryFn_sin": _of_reals(kiln.sin),
    "OpaqueUnaryFn_cos": _of_reals(kiln.cos),
}
_ROUNDINGS: dict[str, Callable[[Expr], Expr]] = {
    "TruncToInt": lambda x: x,
    "FloorToInt": kiln.floor,
    "CeilToInt": kiln.ceil,
    "RoundToInt": kiln.round,
}


class Sizes:
    """The values that symbols have in one graph."""

    def __init__(self, graph: kiln.GraphBuilder) -> None:
        self._graph = graph
        self.known: dict[sympy.Basic, Expr] = {}

    def __call__(self, number: Any) -> Any:
        """A Python number where it is one, and otherwise an int64, a float64 or a bool expression."""
        formula = formula_of(number)
        if not formula.free_symbols:
            return fixed_value(number)
        value = self.of_formula(formula)
        if isinstance(number, torch.SymInt):
            return _library.simplified(value)
        return typed(value, "float64") if isinstance(number, torch.SymFloat) else value

    def of_formula(self, formula: sympy.Basic) -> Expr:
        if formula not in self.known:
            self.known[formula] = self._translate(formula)
        return self.known[formula]

    def _translate(self, formula: sympy.Basic) -> Expr:
        kind = type(formula).__name__
        if not formula.args:
            return _constant(formula)
        if kind in ("Pow", "PowByNatural") and formula.args[1].is_Integer and formula.args[1] > 0:
            return _FUNCTIONS["Mul"](*[self.of_formula(formula.args[0])] * int(formula.args[1]))
        if kind in _ROUNDINGS:
            return self._rounded(formula.args[0], _ROUNDINGS[kind])
        if kind == "Piecewise":
            *cases, (rest, _) = ([self.of_formula(part) for part in case.args] for case in formula.args)
            return functools.reduce(
                lambda other, case: kiln.select(case[1], case[0], other), cases[::-1], rest
            )
        if kind not in _FUNCTIONS:
            raise kiln.UnsupportedError(f"the formula {formula} is not one that Kiln can work out")
        return _FUNCTIONS[kind](*map(self.of_formula, formula.args))

    def _rounded(self, real: sympy.Basic, rounding: Callable[[Expr], Expr]) -> Expr:
        """Shapes have only integer arithmetic, so a kernel works out the rest, and each run reads it."""
        factor, rest = real.as_coeff_Mul()
        if type(rest).__name__ == "ToFloat" and float(factor).is_integer():
            return self.of_formula(rest.args[0]) * int(factor)
        whole = rounding(typed(self.of_formula(real), "float64")).astype("int64")
        return self._graph.size(whole, 0 if real.is_nonnegative else -LARGEST_NUMBER, LARGEST_NUMBER)


def _constant(atom: sympy.Basic) -> Expr:
    if atom.is_Symbol:
        raise kiln.UnsupportedError(f"no input and no earlier result gives the size {atom}")
    if atom in (sympy.true, sympy.false):
        return typed(bool(atom), "bool")
    value: Scalar = int(atom) if atom.is_Integer else float(atom)
    return typed(value, "int64" if atom.is_Integer else "float64")
