"""Operators that write at places which come from data."""

import math
import operator
from collections.abc import Sequence

import numpy

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._operators.indexing import Selection, check_indices, is_mask
from kiln.pytorch._operators.reductions import at_least_1d
from kiln.pytorch._table import Call, are_same, at_most_rank, clamped, full, is_empty, row, widened
from kiln.pytorch._types import Scalar, Size, is_float, typed

# PyTorch's names for what becomes of an element and its updates, and the library's.
_UPDATES = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min"}


def _identity(how: str, dtype: numpy.dtype[numpy.generic]) -> Scalar:
    if how not in ("max", "min"):
        return int(how == "prod")
    if is_float(dtype):
        return -math.inf if how == "max" else math.inf
    limits = numpy.iinfo(str(dtype))
    return limits.min if how == "max" else limits.max


def _scatter(x: Tensor, axis: int, indices: Tensor, source: Tensor | Scalar, how: str) -> Tensor:
    indices = at_least_1d(indices)
    if isinstance(source, Tensor):
        updates = kiln.compute(indices.shape, lambda *at: at_least_1d(source)[at].astype(x.dtype), "updates")
    else:
        updates = full(indices.shape, source, x.dtype)
    return ops.reshape(_library.scatter_elements(at_least_1d(x), indices, updates, axis, how), x.shape)


@row("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_reduce.two")
def scatter(
    call: Call,
    x: Tensor,
    axis: int,
    indices: Tensor,
    source: Tensor | Scalar,
    how: str = "replace",
    includes_self: bool = True,
) -> Tensor:
    if is_empty(indices.shape):
        return x
    check_indices(call, indices, at_least_1d(x).shape[axis])
    how, x = _UPDATES.get(how, how), x if how == "replace" else widened(x)
    if not includes_self:
        x = _scatter(x, axis, indices, _identity(how, x.dtype), "replace")
    if how != "mean":
        return _scatter(x, axis, indices, source, how)
    counts = _scatter(full(x.shape, int(includes_self), "int64"), axis, indices, 1, "sum")
    totals = _scatter(x, axis, indices, source, "sum")
    divide = operator.truediv if is_float(x.dtype) else operator.floordiv
    return call.map(lambda total, count: divide(total, kiln.maximum(count, 1)), totals, counts)


@row("scatter_add")
def scatter_add(call: Call, x: Tensor, axis: int, indices: Tensor, source: Tensor) -> Tensor:
    return scatter(call, x, axis, indices, source, "sum")


def _fill_under_mask(x: Tensor, given: Sequence[Tensor | None], values: Tensor, adds: bool) -> Tensor | None:
    """`x[mask] = values`, if all the places get the same values. They then need no counting."""
    *skipped, mask = given
    if mask is None or not is_mask(mask) or any(skipped):
        return None
    after = x.ndim - len(skipped) - mask.ndim
    if not are_same([math.prod(values.shape[: max(values.ndim - after, 0)])], [1]):
        return None
    values = at_most_rank(values, after)
    chosen = ops.reshape(ops.cast(mask, "bool"), (*mask.shape, *[1] * after))
    return ops.where(chosen, ops.cast(ops.add(widened(x), widened(values)), x.dtype) if adds else values, x)


def _replace_slices(x: Tensor, selection: Selection, tuples: Tensor, updates: Tensor) -> Tensor:
    """As a map over the axes of `x`, in which the compiler can see a cache that is written in place."""
    count = math.prod(selection.common)
    unwritten = full([x.shape[axis] for axis in selection.indices], -1, "int64")
    writers = _library.scatter_nd(
        unwritten, tuples, ops.reshape(_numbers(count), selection.common), "replace"
    )
    slices = ops.reshape(updates, (count, *updates.shape[len(selection.common) :]))

    def element(*at: Expr) -> Expr:
        writer = writers[[at[axis] for axis in selection.indices]]
        place = (clamped(writer, count), *(at[axis] for axis in selection.whole_axes))
        return kiln.if_then_else(writer >= 0, slices[place], x[at])

    return kiln.compute(x.shape, element, "index_put")


@row("index_put", "_unsafe_index_put")
def index_put(call: Call, x: Tensor, given: Sequence[Tensor | None], values: Tensor, adds: bool) -> Tensor:
    values = ops.cast(values, x.dtype)
    if filled := _fill_under_mask(x, given, values, adds):
        return filled
    selection = Selection.of(call, x, given)
    shape, place, count = selection.result_shape, selection.place, len(selection.common)
    values = ops.broadcast_to(at_most_rank(values, len(shape)), shape)
    # The library's scatter indexes the leading axes.
    updates = ops.transpose(
        values, [*range(place, place + count), *range(place), *range(place + count, len(shape))]
    )
    order = [*selection.indices, *selection.whole_axes]
    tuples = ops.concat([ops.reshape(index, (*index.shape, 1)) for index in selection.indices.values()], -1)
    if not adds and selection.whole_axes and not is_empty(shape):
        return _replace_slices(x, selection, tuples, updates)
    result = _library.scatter_nd(ops.transpose(x, order), tuples, updates, "sum" if adds else "replace")
    return ops.transpose(result, [order.index(axis) for axis in range(x.ndim)])


def _into_rows(start: Tensor, rows: Tensor, terms: Tensor, how: str = "sum") -> Tensor:
    """Combines each of `terms` with the row of `start` that `rows` names. One that names none is dropped."""
    return _library.scatter_nd(start, ops.reshape(rows, (*rows.shape, 1)), terms, how)


def _numbers(count: Size) -> Tensor:
    return kiln.compute([count], lambda i: typed(i, "int64"), "numbers")


@row("embedding_dense_backward")
def embedding_gradient(
    call: Call, gradient: Tensor, indices: Tensor, rows: Size, padding: Size, by_frequency: bool
) -> Tensor | None:
    """A table has many more rows than a batch has tokens. So the sums are taken among the tokens, each at the
    first that names its row, and the table is then written in one pass."""
    count, width = math.prod(indices.shape), gradient.shape[-1]
    if is_empty([count]):
        return None
    tokens, terms = ops.reshape(indices, [count]), widened(call.reshape(gradient, (count, width)))
    firsts = _into_rows(full([rows], count, "int64"), tokens, _numbers(count), "min")
    leaders = ops.gather(firsts, tokens)
    sums = _into_rows(full(terms.shape, 0, terms.dtype), leaders, terms)
    if by_frequency:
        uses = _into_rows(full((count, 1), 0, terms.dtype), leaders, full((count, 1), 1, terms.dtype))
        sums = ops.divide(sums, uses)

    def element(number: Expr, column: Expr) -> Expr:
        first = firsts[number]
        return kiln.select(
            (first < count) & (number != padding), sums[kiln.minimum(first, count - 1), column], 0
        )

    return kiln.compute((rows, width), element, "embedding_gradient")


@row("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _: bool,
    mode: int,
    __: bool,
    factors: Tensor | None,
    ___: bool,
    padding: int,
) -> list[Tensor]:
    # Only the backward graph reads the results after the first.
    if any(user.users and user.args[1] > 0 for user in call.node.users):
        raise kiln.UnsupportedError("in training")
    (bags, width), count = call.shape, indices.shape[0]
    check_indices(call, indices, weight.shape[0])
    call.graph.require_range(offsets, 0, count, "the offset")
    begun = ops.cumsum(_into_rows(full([count], 0, "int64"), offsets, full(offsets.shape, 1, "int64")), 0)
    owners = ops.elementwise(
        [begun, indices], lambda n, index: kiln.select((index == padding) | (n == 0), bags, n - 1)
    )
    terms = widened(ops.gather(weight, indices))
    if factors is not None:
        terms = call.map(lambda v, by: v * by, terms, ops.reshape(factors, (count, 1)))

    reduction = ("sum", "mean", "max")[mode]
    how = "max" if reduction == "max" else "sum"
    totals = _into_rows(full((bags, width), _identity(how, terms.dtype), terms.dtype), owners, terms, how)
    sizes = _into_rows(full((bags, 1), 0, terms.dtype), owners, full((count, 1), 1, terms.dtype))
    return [
        call.map(
            lambda v, n: kiln.select(n == 0, typed(0, v.dtype), v / n if reduction == "mean" else v),
            totals,
            sizes,
        )
    ]
