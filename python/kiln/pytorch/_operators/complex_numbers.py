"""Fourier transforms, and what spectrograms and rotary embeddings do with complex numbers.

A complex tensor is a real one with a last axis of 2, for its two parts.
"""

import functools
import math
from collections.abc import Callable, Sequence

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._operators import views
from kiln.pytorch._table import COMPLEX_ROWS, Call, replaced
from kiln.pytorch._table import row as any_row
from kiln.pytorch._types import Scalar, Size, typed

row = functools.partial(any_row, table=COMPLEX_ROWS)
Parts = tuple[Expr, Expr]

row("alias", "detach", "clone", "lift_fresh_copy", "view_as_real", "view_as_complex")(views.same)
row("view", "_unsafe_view", "squeeze.dim", "squeeze.dims", "unsqueeze")(views.reshape)
row("expand")(views.expand)


@row("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return ops.transpose(x, [*(axis % len(order) for axis in order), -1])


@row("slice.Tensor", "select.int")
def take_part(call: Call, x: Tensor, axis: int, *rest: Size) -> Tensor:
    take: Callable[..., Tensor] = views.slice_of if call.name == "slice" else views.select
    return take(call, x, axis % (x.ndim - 1), *rest)


@row("slice_scatter")
def write_part(call: Call, x: Tensor, source: Tensor, axis: int, *rest: Size) -> Tensor:
    return views.slice_scatter(call, x, source, axis % (x.ndim - 1), *rest)


@row("full")
def filled(call: Call, _: object, value: Scalar) -> Tensor:
    return _map(call, lambda z: z, value)


@row("constant_pad_nd")
def pad(call: Call, x: Tensor, amounts: Sequence[Size], value: Scalar) -> Tensor:
    if value != 0:
        raise kiln.UnsupportedError("of complex numbers, with a value other than 0")
    return views.pad_with_constant(call, x, [0, 0, *amounts], 0)


def _map(call: Call, function: Callable[..., Parts | Expr], *operands: Tensor | Scalar) -> Tensor:
    """`function` takes the two parts of each operand, real or complex, and gives those of the result."""
    shape = call.shape[: call.traced().ndim]

    def parts_at(at: Sequence[Expr], operand: Tensor | Scalar, traced: object) -> Parts:
        if not isinstance(operand, Tensor):
            return typed(operand, call.dtype), typed(0, call.dtype)
        operand = ops.cast(operand, call.dtype)
        if operand.ndim == getattr(traced, "ndim", None):
            return ops.broadcast_to(operand, shape)[at], typed(0, call.dtype)
        pairs = ops.broadcast_to(operand, (*shape, 2))
        return pairs[(*at, 0)], pairs[(*at, 1)]

    def element(*at: Expr) -> Expr:
        result = function(
            *map(functools.partial(parts_at, at[: len(shape)]), operands, call.traced_arguments())
        )
        if isinstance(result, Expr):
            return result
        return kiln.select(at[-1] == 0, *result) if call.traced().is_complex() else result[0]

    return kiln.compute(call.shape, element, call.name)


def _magnitude(z: Parts) -> Expr:
    """The squares of float32 parts cannot overflow float64."""
    real, imaginary = (part.astype("float64") for part in z)
    if z[0].dtype == "float32":
        return kiln.sqrt(real * real + imaginary * imaginary)
    large, small = kiln.maximum(abs(real), abs(imaginary)), kiln.minimum(abs(real), abs(imaginary))
    ratio = kiln.select(small == large, 1.0, small / large)
    return large * kiln.sqrt(1 + ratio * ratio)


_FORMULAS: dict[str, Callable[..., Parts | Expr]] = {
    "_to_copy prims::convert_element_type": lambda z: z,
    "_conj _conj_physical": lambda z: (z[0], -z[1]),
    "neg": lambda z: (-z[0], -z[1]),
    "abs": _magnitude,
    "complex": lambda real, imaginary: (real[0], imaginary[0]),
    "polar": lambda size, angle: (size[0] * kiln.cos(angle[0]), size[0] * kiln.sin(angle[0])),
    "mul.Tensor mul.Scalar": lambda a, b: (a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]),
}


def _add_formula(names: str, formula: Callable[..., Parts | Expr]) -> None:
    @row(*names.split())
    def apply(call: Call, *operands: Tensor | Scalar) -> Tensor:
        if call.dtype not in ("float32", "float64"):
            raise kiln.UnsupportedError(f"from complex numbers to {call.dtype}")
        return _map(call, formula, *operands)


for _names, _formula in _FORMULAS.items():
    _add_formula(_names, _formula)


@row("add.Tensor", "sub.Tensor")
def add(call: Call, a: Tensor, b: Tensor | Scalar, alpha: Scalar) -> Tensor:
    factor = typed(alpha if call.name == "add" else -alpha, call.dtype)
    return _map(call, lambda x, y: (x[0] + y[0] * factor, x[1] + y[1] * factor), a, b)


def _transform(
    call: Call, x: Tensor, lengths: dict[int, Size], norm: int, inverse: bool, halved: int | None
) -> Tensor:
    """Along each axis in turn. The spectrum of the axis `halved` has only its first half."""
    for axis, length in lengths.items():
        x = _library.dft(call.graph, x, axis, length, inverse, axis == halved)
    # PyTorch's norms divide by this power of the count. The library's inverse has divided by the count.
    power = (1 if inverse else 0) - norm / 2
    scale = _library.power(typed(math.prod(lengths.values()), "float64"), power)
    return x if power == 0 else call.map(lambda v, by: v * by, x, scale)


@row("_fft_c2c")
def complex_transform(call: Call, x: Tensor, axes: Sequence[int], norm: int, is_forward: bool) -> Tensor:
    return _transform(call, x, {axis: x.shape[axis] for axis in axes}, norm, not is_forward, None)


@row("_fft_r2c")
def real_transform(call: Call, x: Tensor, axes: Sequence[int], norm: int, is_onesided: bool) -> Tensor:
    lengths = {axis: x.shape[axis] for axis in reversed(axes)}
    return _transform(
        call, ops.reshape(x, (*x.shape, 1)), lengths, norm, False, axes[-1] if is_onesided else None
    )


@row("_fft_c2r")
def inverse_real_transform(call: Call, x: Tensor, axes: Sequence[int], norm: int, length: Size) -> Tensor:
    lengths = {axis: x.shape[axis] for axis in axes} | {axes[-1]: length}
    result = _transform(call, x, lengths, norm, True, axes[-1])
    return ops.reshape(result, replaced(result.shape, -1))
