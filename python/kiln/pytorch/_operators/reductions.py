"""Reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._table import Call, clamped, row, widened
from kiln.pytorch._types import Scalar, Size, typed

Axes = int | Sequence[int] | None


def at_least_1d(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have an axis 0, of one element."""
    return ops.reshape(x, [1]) if x.ndim == 0 else x


def _axes_of(x: Tensor, axes: Axes) -> list[int]:
    """None, or an empty list, stands for all."""
    return [axes] if isinstance(axes, int) else list(axes or range(max(x.ndim, 1)))


def _reduce(call: Call, reduction: Callable[..., Tensor], x: Tensor, axes: Axes, keeps: bool) -> Tensor:
    result = reduction(at_least_1d(x), _axes_of(x, axes), keeps)
    return ops.reshape(result, ()) if x.ndim == 0 else result


def _add_reduction(names: str, reduction: Callable[..., Tensor]) -> None:
    @row(*names.split())
    def reduce(call: Call, x: Tensor, axes: Axes = None, keeps: bool = False) -> Tensor:
        return _reduce(call, reduction, widened(ops.cast(x, call.dtype)), axes, keeps)


_add_reduction("sum sum.dim_IntList", ops.reduce_sum)
_add_reduction("mean mean.dim", ops.reduce_mean)
_add_reduction("prod prod.dim_int", ops.reduce_prod)
_add_reduction("amax max", ops.reduce_max)
_add_reduction("amin min", ops.reduce_min)


@row("any", "any.dim", "any.dims")
def any_of(call: Call, x: Tensor, axes: Axes = None, keeps: bool = False) -> Tensor:
    flags = ops.cast(x, "bool")
    # Here alone, an empty list means no axis.
    return flags if axes == [] else _reduce(call, ops.reduce_max, ops.cast(flags, "uint8"), axes, keeps)


@row("var.correction", "var_mean.correction")
def variance(
    call: Call, x: Tensor, axes: Axes, correction: Scalar | None, keeps: bool
) -> Tensor | tuple[Tensor, Tensor]:
    wide = at_least_1d(widened(x))
    reduced = _axes_of(x, axes)
    mean, _ = _library.moments(wide, reduced, 0)
    squares = ops.reduce_sum(
        call.map(lambda v, centre: (v - centre) * (v - centre), wide, mean), reduced, True
    )
    count = typed(math.prod(wide.shape[axis] for axis in reduced), "float64")
    freedom = kiln.maximum(count - typed(1 if correction is None else correction, "float64"), 0)
    result = call.reshape(call.map(lambda total, n: total / n, squares, freedom), call.shape)
    return result if call.name == "var" else (result, call.reshape(mean, call.shape))


@row("var.dim")
def variance_unbiased_or_not(
    call: Call, x: Tensor, axes: Axes, is_unbiased: bool, keeps: bool
) -> Tensor | tuple[Tensor, Tensor]:
    return variance(call, x, axes, int(is_unbiased), keeps)


@row("argmax", "argmin")
def position_of_extreme(call: Call, x: Tensor, axis: int | None, keeps: bool) -> Tensor:
    search = ops.argmax if "max" in call.name else ops.argmin
    lines = call.reshape(x, [math.prod(x.shape)]) if axis is None else at_least_1d(x)
    return ops.reshape(search(widened(lines), axis or 0, keeps), call.shape)


@row("max.dim", "min.dim")
def extreme(call: Call, x: Tensor, axis: int, keeps: bool) -> tuple[Tensor, Tensor]:
    reduction = ops.reduce_max if call.name == "max" else ops.reduce_min
    return _reduce(call, reduction, widened(x), axis, keeps), position_of_extreme(call, x, axis, keeps)


def _add_along_axis(names: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @row(*names.split())
    def apply(call: Call, x: Tensor, axis: int, *_: object) -> Tensor:
        return ops.reshape(function(at_least_1d(widened(ops.cast(x, call.dtype))), axis), x.shape)


_add_along_axis("cumsum", ops.cumsum)
_add_along_axis("cumprod", _library.cumprod)
_add_along_axis("logcumsumexp", _library.log_cumsum_exp)
_add_along_axis("_softmax", ops.softmax)
_add_along_axis("_safe_softmax", _library.masked_softmax)
_add_along_axis("_log_softmax", ops.log_softmax)


def _picked(call: Call, x: Tensor, positions: Tensor, axis: int) -> list[Tensor]:
    values = _library.gather_elements(at_least_1d(x), positions, axis)
    return [ops.reshape(result, call.shape) for result in (values, positions)]


@row("sort")
def sort(call: Call, x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    return _picked(call, x, _library.argsort(at_least_1d(widened(x)), axis, descending), axis)


@row("sort.stable")
def stable_sort(call: Call, x: Tensor, _: bool | None, axis: int, descending: bool) -> list[Tensor]:
    return sort(call, x, axis, descending)


@row("topk")
def top(call: Call, x: Tensor, count: Size, axis: int, largest: bool, _: bool) -> list[Tensor]:
    count = count if x.ndim > 0 else 1
    return _picked(call, x, _library.top_positions(at_least_1d(widened(x)), axis, count, largest), axis)


def _p_norm(term: Expr, axis: Expr, p: float) -> Expr:
    size = abs(term)
    if math.isinf(p):
        return kiln.maximum(kiln.max(size, axis=axis), 0)
    if p == 0:
        return kiln.sum((size != 0).astype(term.dtype), axis)
    return _library.power(kiln.sum(_library.power(size, p), axis), 1 / p)


@row("_cdist_forward")
def distances(call: Call, a: Tensor, b: Tensor, p: float, _: int | None) -> Tensor:
    left, right = (ops.broadcast_to(widened(x), (*call.shape[:-2], *x.shape[-2:])) for x in (a, b))
    k = kiln.reduce_axis(a.shape[-1])
    return kiln.compute(
        call.shape, lambda *at: _p_norm(left[(*at[:-1], k)] - right[(*at[:-2], at[-1], k)], k, p), "cdist"
    )


@row("_pdist_forward")
def distances_of_pairs(call: Call, x: Tensor, p: float) -> Tensor:
    count, width = x.shape

    def pairs_before(first: Expr) -> Expr:
        return first * (2 * count - first - 1) // 2

    def row_at(index: Expr, k: Expr) -> Expr:
        return wide[clamped(index, count), k]

    def distance(pair: Expr) -> Expr:
        first, k = firsts[pair], kiln.reduce_axis(width)
        return _p_norm(row_at(first, k) - row_at(pair - pairs_before(first) + first + 1, k), k, p)

    wide, candidate = widened(x), kiln.reduce_axis(count)
    firsts = kiln.compute(
        call.shape,
        lambda pair: kiln.max(kiln.select(pairs_before(candidate) <= pair, candidate, 0), axis=candidate),
    )
    return kiln.compute(call.shape, distance, "pdist")
