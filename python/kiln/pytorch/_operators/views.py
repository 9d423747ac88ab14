"""Operators that only move elements."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import torch

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._layouts import Layout, is_dense
from kiln.pytorch._table import Call, are_same, at_most_rank, is_empty, replaced, row
from kiln.pytorch._types import Scalar, Size, typed


@row("alias", "detach", "clone", "lift_fresh", "lift_fresh_copy", "_to_copy", "prims::convert_element_type")
def same(call: Call, x: Tensor) -> Tensor:
    return x


@row("view", "_unsafe_view", "squeeze.dim", "squeeze.dims", "unsqueeze")
def reshape(call: Call, x: Tensor, *_: object) -> Tensor:
    return call.reshape(x, call.shape)


@row("expand")
def expand(call: Call, x: Tensor, *_: object) -> Tensor:
    return ops.broadcast_to(x, call.shape)


@row("copy")
def copy(call: Call, _: Tensor, source: Tensor) -> Tensor:
    return expand(call, at_most_rank(source, len(call.shape)))


@row("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return ops.transpose(x, order)


def _from_front(index: Size, extent: Size) -> Expr:
    return kiln.select(typed(index, "int64") < 0, index + extent, index)


@row("select.int")
def select(call: Call, x: Tensor, axis: int, index: Size) -> Tensor:
    place = _from_front(index, x.shape[axis])
    call.graph.require((place >= 0) & (place < x.shape[axis]), f"the index is beyond axis {axis}")
    axis %= x.ndim
    return kiln.compute(replaced(x.shape, axis), lambda *at: x[(*at[:axis], place, *at[axis:])], "select")


@row("slice.Tensor")
def slice_of(call: Call, x: Tensor, axis: int, start: Size | None, stop: Size | None, step: Size) -> Tensor:
    if isinstance(step, Expr):
        raise kiln.UnsupportedError("with a symbolic step")
    return ops.slice(x, axis, 0 if start is None else start, x.shape[axis] if stop is None else stop, step)


@row("split_with_sizes")
def split(call: Call, x: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    axis %= x.ndim
    call.graph.require(sum(lengths) == x.shape[axis], "the parts do not add up to the axis")

    def part(start: Size, length: Size) -> Tensor:
        shape = replaced(x.shape, axis, length)
        return kiln.compute(shape, lambda *at: x[replaced(at, axis, at[axis] + start)], "split")

    return [part(sum(lengths[:number]), length) for number, length in enumerate(lengths)]


@row("cat")
def concatenate(call: Call, parts: Sequence[Tensor], axis: int) -> Tensor | None:
    # An empty vector may stand among tensors of any shape.
    parts = [ops.cast(part, call.dtype) for part in parts if not are_same(part.shape, [0])]
    return ops.concat(parts, axis) if parts else None


@row("flip", "prims::rev")
def flip(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    flipped = {axis % max(x.ndim, 1) for axis in axes}

    def element(*at: Expr) -> Expr:
        return x[[x.shape[axis] - 1 - i if axis in flipped else i for axis, i in enumerate(at)]]

    return kiln.compute(x.shape, element, "flip")


@row("repeat")
def repeat(call: Call, x: Tensor, repeats: Sequence[Size]) -> Tensor | None:
    if is_empty(call.shape):
        return None
    new = len(repeats) - x.ndim
    return kiln.compute(call.shape, lambda *at: x[list(map(operator.mod, at[new:], x.shape))], "repeat")


@row("diagonal")
def diagonal(call: Call, x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    starts = {rows % x.ndim: max(-offset, 0), columns % x.ndim: max(offset, 0)}

    def element(*at: Expr) -> Expr:
        others = iter(at)
        return x[[at[-1] + starts[axis] if axis in starts else next(others) for axis in range(x.ndim)]]

    return kiln.compute(call.shape, element, "diagonal")


@row("unfold")
def unfold(call: Call, x: Tensor, axis: int, length: int, step: int) -> Tensor:
    if x.ndim == 0:
        return expand(call, x)
    axis %= x.ndim
    return kiln.compute(
        call.shape, lambda *at: x[replaced(at[:-1], axis, at[axis] * step + at[-1])], "unfold"
    )


def is_view(node: torch.fx.Node) -> bool:
    """Whether PyTorch gives its results without touching an element."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target.is_view)


def base_of(node: torch.fx.Node) -> torch.fx.Node:
    """The node in whose memory this one lies."""
    return base_of(node.args[0]) if is_view(node) else node


def _memory_of(call: Call) -> Tensor:
    """As a vector, the memory behind the first argument."""
    base = base_of(call.node.args[0])
    traced = base.meta["val"]
    if not is_dense(traced) or traced.dtype != call.traced().dtype or base not in call.translator.values:
        raise kiln.UnsupportedError("of a tensor that is part of another")
    stored = ops.transpose(call.translator.values[base], Layout.of(traced).order)
    return call.reshape(stored, [math.prod(stored.shape)])


def _addresses(
    call: Call, memory: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: Size | None
) -> Callable[..., Size]:
    start = call.translator.sizes(call.traced_arguments()[0].storage_offset()) if offset is None else offset

    def address(*at: Size) -> Size:
        return start + sum(map(operator.mul, at, strides))

    is_inside = typed(address(*(extent - 1 for extent in shape)), "int64") < memory.shape[0]
    call.graph.require(is_inside | (math.prod(shape) == 0), "the view reaches beyond its tensor")
    return address


@row("as_strided")
def as_strided(
    call: Call, _: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: Size | None
) -> Tensor:
    memory = _memory_of(call)
    address = _addresses(call, memory, shape, strides, offset)
    return kiln.compute(shape, lambda *at: memory[address(*at)], "as_strided")


@row("as_strided_scatter")
def as_strided_scatter(
    call: Call, x: Tensor, source: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: Size | None
) -> Tensor:
    """This is how a write reaches one of several inputs that share their memory."""
    memory = _memory_of(call)
    places = kiln.compute(shape, _addresses(call, memory, shape, strides, offset), "places")
    places, updates = (ops.reshape(t, [math.prod(shape)]) for t in (places, ops.cast(source, x.dtype)))
    written = _library.scatter_elements(memory, places, updates, 0, "replace")
    own_strides = list(map(call.translator.sizes, call.traced_arguments()[0].stride()))
    address = _addresses(call, memory, x.shape, own_strides, None)
    return kiln.compute(x.shape, lambda *at: written[address(*at)], "as_strided")


@row("resize")
def resize(call: Call, x: Tensor, shape: Sequence[Size]) -> Tensor:
    flat = call.reshape(x, [math.prod(x.shape)])
    return ops.reshape(ops.pad(flat, [(0, math.prod(shape) - flat.shape[0])]), shape)


def _pads_for(x: Tensor, amounts: Sequence[Size]) -> list[tuple[Size, Size]]:
    """PyTorch lists them from the last axis back."""
    pads = list(zip(amounts[::2], amounts[1::2], strict=True))
    return [*[(0, 0)] * (x.ndim - len(pads)), *reversed(pads)]


@row("constant_pad_nd")
def pad_with_constant(call: Call, x: Tensor, amounts: Sequence[Size], value: Scalar) -> Tensor:
    return ops.pad(x, _pads_for(x, amounts), value=typed(value, x.dtype))


def _pad_by_repeating(call: Call, x: Tensor, amounts: Sequence[Size], *, reflects: bool) -> Tensor:
    """What a negative amount removes at one end may still be repeated at the other."""
    pads = _pads_for(x, amounts)
    added = [(kiln.maximum(before, 0), kiln.maximum(after, 0)) for before, after in pads]
    removed = [(kiln.minimum(before, 0), kiln.minimum(after, 0)) for before, after in pads]
    return ops.pad(ops.pad(x, added, "reflect" if reflects else "edge"), removed)


for _rank in "123":
    row(f"reflection_pad{_rank}d")(functools.partial(_pad_by_repeating, reflects=True))
    row(f"replication_pad{_rank}d")(functools.partial(_pad_by_repeating, reflects=False))


@row("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, source: Tensor, axis: int, start: Size | None, _: object, step: Size
) -> Tensor:
    count = source.shape[axis]
    if is_empty([count]):
        return x
    if are_same([count], [x.shape[axis]]):
        return source
    first = kiln.maximum(_from_front(0 if start is None else start, x.shape[axis]), 0)

    def element(*at: Expr) -> Expr:
        distance = at[axis] - first
        is_written = (distance >= 0) & (distance < count * step) & (distance % step == 0)
        return kiln.if_then_else(
            is_written, source[replaced(at, axis, distance // step)].astype(x.dtype), x[at]
        )

    return kiln.compute(x.shape, element, "slice_scatter")


@row("select_scatter")
def select_scatter(call: Call, x: Tensor, source: Tensor, axis: int, index: Size) -> Tensor:
    return slice_scatter(call, x, ops.reshape(source, replaced(x.shape, axis, 1)), axis, index, None, 1)


@row("diagonal_scatter")
def diagonal_scatter(call: Call, x: Tensor, source: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    if is_empty(source.shape):
        return x

    def element(*at: Expr) -> Expr:
        others = [i for axis, i in enumerate(at) if axis not in (rows % x.ndim, columns % x.ndim)]
        place = kiln.minimum(kiln.minimum(at[rows], at[columns]), source.shape[-1] - 1)
        return kiln.if_then_else(
            at[columns] - at[rows] == offset, source[(*others, place)].astype(x.dtype), x[at]
        )

    return kiln.compute(x.shape, element, "diagonal_scatter")
