"""Operators that read at places which come from data. As in PyTorch, one out of range is an error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._operators.reductions import at_least_1d
from kiln.pytorch._table import Call, clamped, is_empty, row
from kiln.pytorch._types import Size


def check_indices(call: Call, indices: Tensor, extent: Size, *, from_the_end: bool = False) -> None:
    call.graph.require_range(indices, -extent if from_the_end else 0, extent - 1, "the index")


def is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in ("bool", "uint8")


@row("embedding")
def embedding(call: Call, weight: Tensor, indices: Tensor, *_: object) -> Tensor:
    check_indices(call, indices, weight.shape[0])
    return ops.gather(weight, indices)


@row("index_select")
def index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    check_indices(call, indices, at_least_1d(x).shape[axis])
    return ops.reshape(ops.gather(at_least_1d(x), at_least_1d(indices), axis), call.shape)


@row("gather")
def gather(call: Call, x: Tensor, axis: int, indices: Tensor, _: bool) -> Tensor | None:
    if is_empty(indices.shape):
        return None
    check_indices(call, indices, at_least_1d(x).shape[axis])
    return ops.reshape(_library.gather_elements(at_least_1d(x), at_least_1d(indices), axis), indices.shape)


@row("nonzero")
def nonzero(call: Call, x: Tensor) -> Tensor:
    return ops.transpose(_library.nonzero(call.graph, x), (1, 0))


@dataclass
class Selection:
    """NumPy's advanced indexing: `x[:, i, j]` has an index tensor for axes 1 and 2, and those broadcast."""

    shape: Sequence[Size]
    # By axis, and all of the shape `common`.
    indices: dict[int, Tensor]
    common: Sequence[Size]

    @staticmethod
    def of(call: Call, x: Tensor, given: Sequence[Tensor | None]) -> "Selection":
        spread: list[Tensor | None] = []
        for index in given:
            if index is None or not is_mask(index):
                spread.append(index)
                continue
            places = _library.nonzero(call.graph, index)
            spread += [
                ops.reshape(ops.slice(places, 0, i, i + 1), places.shape[1:]) for i in range(index.ndim)
            ]
        indices = {axis: ops.cast(index, "int64") for axis, index in enumerate(spread) if index is not None}
        common = ops.elementwise(list(indices.values()), lambda *_: 0).shape
        if "unsafe" not in call.name and not is_empty(common):
            for axis, index in indices.items():
                check_indices(call, index, x.shape[axis], from_the_end=True)
        return Selection(
            x.shape, {axis: ops.broadcast_to(index, common) for axis, index in indices.items()}, common
        )

    @property
    def whole_axes(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in self.indices]

    @property
    def place(self) -> int:
        """Where the common axes stand in the result: first, unless the indexed axes are neighbours."""
        first = min(self.indices)
        return first if max(self.indices) - first < len(self.indices) else 0

    @property
    def result_shape(self) -> list[Size]:
        whole = [self.shape[axis] for axis in self.whole_axes]
        return [*whole[: self.place], *self.common, *whole[self.place :]]

    def source_of(self, at: Sequence[Expr]) -> list[Expr]:
        end = self.place + len(self.common)
        source = dict(zip(self.whole_axes, (*at[: self.place], *at[end:]), strict=True))
        for axis, indices in self.indices.items():
            index, extent = indices[at[self.place : end]], self.shape[axis]
            source[axis] = clamped(kiln.select(index < 0, index + extent, index), extent)
        return [source[axis] for axis in sorted(source)]


@row("index.Tensor", "_unsafe_index.Tensor")
def index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    selection = Selection.of(call, x, indices)
    return kiln.compute(selection.result_shape, lambda *at: x[selection.source_of(at)], "index")


@row("masked_scatter")
def masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = ops.broadcast_to(x, call.shape), ops.broadcast_to(mask, call.shape)
    supply = ops.reshape(source, [math.prod(source.shape)])
    taken = ops.cumsum(ops.reshape(ops.cast(mask, "int64"), [math.prod(call.shape)]), 0)
    call.graph.require_range(taken, 0, supply.shape[0], "the number of elements that the mask takes")
    if is_empty(supply.shape):
        return x
    places = ops.reshape(ops.elementwise([taken], lambda count: kiln.maximum(count - 1, 0)), call.shape)
    return ops.where(ops.cast(mask, "bool"), ops.gather(supply, places), x)


@row("searchsorted.Tensor")
def search_sorted(
    call: Call, edges: Tensor, x: Tensor, _: bool, is_right: bool, side: str | None, order: Tensor | None
) -> Tensor | None:
    """A binary search, with a stage for each halving."""
    count = edges.shape[-1]
    if isinstance(count, Expr) or edges.dtype != x.dtype:
        raise kiln.UnsupportedError("among a symbolic number of edges, or those of another type")
    edges = edges if order is None else _library.gather_elements(edges, order, -1)

    def advance(passed: Tensor | None, step: int) -> Tensor:
        def element(*at: Expr) -> Expr:
            before = kiln.constant(0, "int64") if passed is None else passed[at]
            edge = edges[(*at[: edges.ndim - 1], kiln.maximum(kiln.minimum(before + step, count), 1) - 1)]
            is_past = ~(edge > x[at]) if is_right or side == "right" else ~(edge >= x[at])
            return kiln.select((before + step <= count) & is_past, before + step, before)

        return kiln.compute(x.shape, element, "search")

    passed = None
    for bit in reversed(range(count.bit_length())):
        passed = advance(passed, 1 << bit)
    return passed


@row("bucketize.Tensor")
def bucketize(call: Call, x: Tensor, edges: Tensor, as_int32: bool, is_right: bool) -> Tensor | None:
    return search_sorted(call, edges, x, as_int32, is_right, None, None)
