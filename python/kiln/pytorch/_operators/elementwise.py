"""Operators that work on each element by itself."""

import math
import operator
from collections.abc import Callable

import torch

# This import defines the fused multiply-add that Dynamo writes for an optimiser's step.
import torch._inductor.inductor_prims

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._table import Call, full, is_empty, row, widened
from kiln.pytorch._types import NAMES, Scalar, is_float, typed

Operand = Tensor | Scalar


def _on_floats(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: function(x) if is_float(x.dtype) else x


def _truncated(x: Expr) -> Expr:
    return kiln.select(x < 0, kiln.ceil(x), kiln.floor(x))


def _is_negative(x: Expr) -> Expr:
    """Minus zero counts as negative."""
    return (x < 0) | (1 / x < 0)


def _atan2(y: Expr, x: Expr) -> Expr:
    slope = kiln.select(y == 0, 0.0, kiln.select(abs(y) == abs(x), 1.0, abs(y / x)))
    angle = kiln.select((x == x) & _is_negative(x), math.pi - _library.atan(slope), _library.atan(slope))
    return kiln.select(x != x, x, kiln.select(_is_negative(y), -angle, angle))


def _elu(x: Expr, alpha: Expr, scale: Expr, input_scale: Expr) -> Expr:
    return kiln.select(x > 0, x * scale, _library.expm1(x * input_scale) * (alpha * scale))


def _shifted(shift: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    """Kiln takes the count modulo the width, where PyTorch shifts every bit out."""

    def shifted(x: Expr, count: Expr) -> Expr:
        last = 8 * x.dtype.itemsize - 1
        return kiln.select(
            (count < 0) | (count > last),
            shift(shift(x, typed(last, x.dtype)), typed(1, x.dtype)),
            shift(x, count),
        )

    return shifted


# Each is worked out in the type of its result.
_FORMULAS: dict[str, Callable[..., Expr]] = {
    "abs": abs,
    "neg": operator.neg,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "reciprocal": lambda x: 1 / x,
    "sqrt": kiln.sqrt,
    "rsqrt": lambda x: 1 / kiln.sqrt(x),
    "floor": _on_floats(kiln.floor),
    "ceil": _on_floats(kiln.ceil),
    "round": _on_floats(kiln.round),
    "trunc": _on_floats(_truncated),
    "exp": kiln.exp,
    "exp2": lambda x: kiln.pow(typed(2, x.dtype), x),
    "expm1": _library.expm1,
    "log": kiln.log,
    # In float32 the logarithms of whole powers would not always be whole.
    "log2": lambda x: kiln.log(x.astype("float64")) / math.log(2),
    "log10": lambda x: kiln.log(x.astype("float64")) / math.log(10),
    "log1p": _library.log1p,
    "erf": kiln.erf,
    "sin": kiln.sin,
    "cos": kiln.cos,
    "tan": _library.tan,
    "asin": _library.asin,
    "acos": _library.acos,
    "atan": _library.atan,
    "atan2": _atan2,
    "sinh": _library.sinh,
    "cosh": _library.cosh,
    "tanh": kiln.tanh,
    "asinh": _library.asinh,
    "acosh": _library.acosh,
    "atanh": _library.atanh,
    "sigmoid": kiln.sigmoid,
    "relu": lambda x: kiln.maximum(x, 0),
    "leaky_relu": lambda x, slope: kiln.select(x > 0, x, x * slope),
    "hardtanh": lambda x, low, high: kiln.minimum(kiln.maximum(x, low), high),
    "elu": _elu,
    "maximum": kiln.maximum,
    "minimum": kiln.minimum,
    "fmax": lambda a, b: kiln.select((a > b) | (b != b), a, b),
    "fmin": lambda a, b: kiln.select((a < b) | (b != b), a, b),
    "mul.Tensor mul.Scalar": operator.mul,
    "prims::fma": lambda a, b, c: a * b + c,
    "div.Tensor div.Scalar true_divide.Tensor": operator.truediv,
    "bitwise_and.Tensor bitwise_and.Scalar": operator.and_,
    "bitwise_or.Tensor bitwise_or.Scalar": operator.or_,
    "__lshift__.Tensor __lshift__.Scalar": _shifted(operator.lshift),
    "__rshift__.Tensor __rshift__.Scalar": _shifted(operator.rshift),
    "bitwise_xor.Tensor bitwise_xor.Scalar": operator.xor,
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar": _shifted(operator.lshift),
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar": _shifted(operator.rshift),
}
_LOGIC: dict[str, Callable[..., Expr]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}


def _add_formula(names: str, formula: Callable[..., Expr], dtype: str = "") -> None:
    row(*names.split())(lambda call, *operands: call.map(formula, *operands, dtype=dtype))


def _add_comparison(name: str) -> None:
    @row(f"{name}.Tensor", f"{name}.Scalar")
    def compare(call: Call, a: Tensor, b: Operand) -> Tensor:
        return call.map(getattr(operator, name), a, b, dtype=_compared_as(call))


def _compared_as(call: Call) -> str:
    a, b = call.traced_arguments()
    stand_in = b.node.pytype() if hasattr(b, "node") else b
    common = NAMES[torch.result_type(a, stand_in)]
    return "int32" if common == "bool" else common


for _names, _formula in _FORMULAS.items():
    _add_formula(_names, _formula)
for _names, _formula in _LOGIC.items():
    _add_formula(_names, _formula, "bool")
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_comparison(_name)


def _times(x: Expr, factor: Scalar) -> Expr:
    return x if not isinstance(factor, Expr) and factor == 1 else x * typed(factor, x.dtype)


@row("add.Tensor", "add.Scalar")
def add(call: Call, a: Operand, b: Operand, alpha: Scalar) -> Tensor:
    return call.map(lambda x, y: x + _times(y, alpha), a, b)


@row("sub.Tensor", "sub.Scalar")
def subtract(call: Call, a: Operand, b: Operand, alpha: Scalar) -> Tensor:
    return call.map(lambda x, y: x - _times(y, alpha), a, b)


@row("bitwise_not")
def invert(call: Call, x: Tensor) -> Tensor:
    return call.map(operator.invert, x, dtype=call.dtype)


@row("isnan")
def is_nan(call: Call, x: Tensor) -> Tensor:
    return ops.elementwise([widened(x)], lambda v: v != v, "isnan")


@row("isinf")
def is_infinite(call: Call, x: Tensor) -> Tensor:
    return ops.elementwise(
        [widened(x)], lambda v: abs(v) == math.inf if is_float(v.dtype) else False, "isinf"
    )


@row("where.self")
def where(call: Call, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return ops.where(ops.cast(condition, "bool"), ops.cast(a, call.dtype), ops.cast(b, call.dtype))


@row("clamp", "clamp.Tensor")
def clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    x = x if low is None else call.map(kiln.maximum, x, low)
    return x if high is None else call.map(kiln.minimum, x, high)


@row("round.decimals")
def round_to_decimals(call: Call, x: Tensor, decimals: int) -> Tensor:
    if decimals < 0:
        return call.map(lambda v, unit: kiln.round(v / unit) * unit, x, 10.0**-decimals)
    return call.map(lambda v, scale: kiln.round(v * scale) / scale, x, 10.0**decimals)


@row("gelu")
def gelu(call: Call, x: Tensor, approximate: str) -> Tensor:
    return ops.gelu(x, approximate == "tanh")


def _wraps_round(remainder: Expr, divisor: Expr) -> Expr:
    return (remainder != 0) & ((remainder < 0) != (divisor < 0))


def _remainder(a: Expr, b: Expr) -> Expr:
    if not is_float(a.dtype):
        return a % b
    rest = kiln.trunc_mod(a, b)
    return kiln.select(_wraps_round(rest, b), rest + b, rest)


def _floored_quotient(a: Expr, b: Expr) -> Expr:
    """`floor(a / b)` would be one too large where the quotient is rounded up to a whole number."""
    if not is_float(a.dtype):
        return a // b
    rest = kiln.trunc_mod(a, b)
    return kiln.select(b == 0, a / b, kiln.round((a - rest) / b) - _wraps_round(rest, b).astype(a.dtype))


def _truncated_quotient(a: Expr, b: Expr) -> Expr:
    return _truncated(a / b) if is_float(a.dtype) else kiln.trunc_div(a, b)


def _as_tensor(x: Operand, dtype: str) -> Tensor:
    return ops.cast(x, dtype) if isinstance(x, Tensor) else full((), x, dtype)


def _divide(call: Call, function: Callable[[Expr, Expr], Expr], a: Operand, b: Operand) -> Tensor:
    if not is_float(call.dtype) and not is_empty(call.shape):
        call.graph.require_divisor(_as_tensor(b, call.dtype))
    return call.map(function, a, b)


@row("div.Tensor_mode", "div.Scalar_mode")
def divide(call: Call, a: Operand, b: Operand, rounding: str | None) -> Tensor:
    if rounding is None:
        return call.map(operator.truediv, a, b)
    return _divide(call, _floored_quotient if rounding == "floor" else _truncated_quotient, a, b)


row("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")(
    lambda call, a, b: _divide(call, _remainder, a, b)
)
row("fmod.Tensor", "fmod.Scalar")(lambda call, a, b: _divide(call, kiln.trunc_mod, a, b))


def _whole_power(call: Call, base: Operand, exponent: Operand) -> Tensor:
    """By squaring, since a float has too few digits. A negative power is 0, but for a base of 1 or -1."""
    bits = (
        exponent.bit_length()
        if isinstance(exponent, int)
        else 8 * call.traced().element_size() - call.traced().is_signed()
    )
    result = call.map(
        lambda x, n: kiln.select((n < 0) & (x != 1) & (x + 1 != 0), typed(0, x.dtype), 1), base, exponent
    )
    for bit in range(bits):
        result = call.map(
            lambda so_far, x, n, bit=bit: kiln.select((n >> bit) & 1 == 1, so_far * x, so_far),
            result,
            base,
            exponent,
        )
        base = call.map(lambda x: x * x, _as_tensor(base, call.dtype))
    return result


@row("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(call: Call, base: Operand, exponent: Operand) -> Tensor:
    if not is_float(call.dtype):
        return _whole_power(call, base, exponent)
    if isinstance(exponent, Tensor | Expr):
        return call.map(kiln.pow, base, exponent)
    if abs(exponent) == 0.5:
        # PyTorch takes these as roots, which differ from powers at minus infinity.
        return call.map(_FORMULAS["sqrt" if exponent > 0 else "rsqrt"], base)
    return call.map(lambda x: _library.power(x, exponent), base)
