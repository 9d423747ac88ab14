"""Pools and their gradients. The batch axis is optional in all of them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import kiln
from kiln import Expr, Tensor, ops
from kiln.pytorch._operators.convolution import for_each_axis
from kiln.pytorch._table import Call, is_empty, replaced, row, widened
from kiln.pytorch._types import Size, is_float, typed

Numbers = int | Sequence[Size]


def _rank_of(call: Call) -> int:
    return next(int(character) for character in call.name if character.isdigit())


def _all_of(conditions: Sequence[Expr]) -> Expr:
    return functools.reduce(operator.and_, conditions)


@dataclass
class Slide:
    """How a window moves along one axis."""

    extent: Size
    kernel: int
    stride: int
    pad: int
    dilation: int

    def cell(self, window: Expr, tap: Size) -> Expr:
        return window * self.stride + tap * self.dilation - self.pad

    def counted(self, window: Expr, with_padding: bool) -> Expr:
        """How many cells an average divides by."""
        room = self.pad if with_padding else 0
        start = self.cell(window, 0)
        return kiln.minimum(start + self.kernel, self.extent + room) - kiln.maximum(start, -room)


class Windows:
    """The windows of a pool over `x`, whose first `lead` axes are the channels and perhaps the batch."""

    def __init__(
        self, call: Call, x: Tensor, kernel: Numbers, strides: Numbers, pads: Numbers, dilations: Numbers = 1
    ) -> None:
        rank = _rank_of(call)
        self.x = x
        self.lead = x.ndim - rank
        numbers = (for_each_axis(given, rank) for given in (kernel, strides or kernel, pads, dilations))
        self.slides = [Slide(*each) for each in zip(x.shape[self.lead :], *numbers, strict=True)]

    def pool(self, function: Callable[..., Tensor], ceil_mode: bool, **options: Any) -> Tensor:
        images = widened(self.x) if self.lead == 2 else ops.reshape(widened(self.x), (1, *self.x.shape))
        result = function(
            images,
            [slide.kernel for slide in self.slides],
            strides=[slide.stride for slide in self.slides],
            dilations=[slide.dilation for slide in self.slides],
            pads=[(slide.pad, slide.pad) for slide in self.slides],
            ceil_mode=ceil_mode,
            **options,
        )
        return ops.reshape(result, result.shape[2 - self.lead :])

    def position(self, at: Sequence[Expr]) -> Expr:
        """Of a cell in its own image, in row-major order."""
        position = typed(0, "int64")
        for slide, cell in zip(self.slides, at[self.lead :], strict=True):
            position = position * slide.extent + cell
        return position

    def divisor(self, at: Sequence[Expr], with_padding: bool, override: int | None) -> Size:
        counts = [
            slide.counted(window, with_padding)
            for slide, window in zip(self.slides, at[self.lead :], strict=True)
        ]
        return override or math.prod(counts)

    def first_positions(self, maxima: Tensor) -> Tensor:
        """Where each window first has its maximum, or a NaN. PyTorch counts within one channel of one image,
        where ONNX, and so the library's `max_pool_positions`, counts through the whole tensor."""
        taps = [kiln.reduce_axis(slide.kernel, "tap") for slide in self.slides]
        beyond = math.prod(self.x.shape[self.lead :])

        def element(*at: Expr) -> Expr:
            cells = list(map(Slide.cell, self.slides, at[self.lead :], taps))
            inside = [
                (cell >= 0) & (cell < slide.extent) for slide, cell in zip(self.slides, cells, strict=True)
            ]
            cell = (*at[: self.lead], *cells)
            value = self.x[cell].astype(maxima.dtype)
            matches = kiln.if_then_else(_all_of(inside), (value == maxima[at]) | (value != value), False)
            return kiln.min(kiln.select(matches, self.position(cell), beyond), axis=taps)

        return kiln.compute(maxima.shape, element, "max_pool_positions")

    def collect(
        self, counts: Sequence[Size], term: Callable[[Sequence[Expr], Sequence[Expr]], Expr]
    ) -> Tensor:
        """For each cell, the sum of `term(cell, window)` over the windows that span it."""
        spans = [(slide.kernel - 1) * slide.dilation + 1 for slide in self.slides]
        steps = [
            kiln.reduce_axis(-(-span // slide.stride), "step")
            for slide, span in zip(self.slides, spans, strict=True)
        ]

        def element(*at: Expr) -> Expr:
            window, holds = list(at[: self.lead]), []
            for axis, (slide, span, step) in enumerate(
                zip(self.slides, spans, steps, strict=True), self.lead
            ):
                place = at[axis] + slide.pad
                window.append(place // slide.stride - step)
                holds += [
                    window[-1] >= 0,
                    window[-1] < counts[axis],
                    place % slide.stride + step * slide.stride < span,
                ]
            value = term(at, window)
            return kiln.sum(kiln.if_then_else(_all_of(holds), value, typed(0, value.dtype)), steps)

        return kiln.compute(self.x.shape, element, "pool_gradient")


@row("max_pool2d_with_indices", "max_pool3d_with_indices")
def max_pool(
    call: Call,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    pads: Numbers,
    dilations: Numbers,
    ceil_mode: bool,
) -> list[Tensor]:
    windows = Windows(call, x, kernel, strides, pads, dilations)
    maxima = windows.pool(ops.max_pool, ceil_mode)
    return [maxima, windows.first_positions(maxima)]


@row("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
def max_pool_gradient(
    call: Call,
    gradient: Tensor,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    pads: Numbers,
    dilations: Numbers,
    _: bool,
    positions: Tensor,
) -> Tensor:
    windows, wide = Windows(call, x, kernel, strides, pads, dilations), widened(gradient)
    return windows.collect(
        gradient.shape,
        lambda cell, window: kiln.select(positions[window] == windows.position(cell), wide[window], 0),
    )


@row("avg_pool1d", "avg_pool2d", "avg_pool3d")
def average_pool(
    call: Call,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    pads: Numbers,
    ceil_mode: bool,
    with_padding: bool,
    override: int | None = None,
) -> Tensor:
    # The sums of integers are exact in float64, as far as those of any picture go.
    is_final = override is None and is_float(x.dtype)
    windows = Windows(call, x if is_float(x.dtype) else ops.cast(x, "float64"), kernel, strides, pads)
    means = windows.pool(ops.avg_pool, ceil_mode, count_padding=with_padding)

    def element(*at: Expr) -> Expr:
        total = means[at] * typed(windows.divisor(at, with_padding, None), means.dtype)
        return (total if is_float(x.dtype) else kiln.round(total)) / typed(
            windows.divisor(at, with_padding, override), means.dtype
        )

    return means if is_final else kiln.compute(means.shape, element, "avg_pool")


@row("avg_pool2d_backward", "avg_pool3d_backward")
def average_pool_gradient(
    call: Call,
    gradient: Tensor,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    pads: Numbers,
    _: bool,
    with_padding: bool,
    override: int | None,
) -> Tensor:
    windows, wide = Windows(call, x, kernel, strides, pads), widened(gradient)
    shares = kiln.compute(
        wide.shape,
        lambda *at: wide[at] / typed(windows.divisor(at, with_padding, override), wide.dtype),
        "share",
    )
    return windows.collect(gradient.shape, lambda _, window: shares[window])


def _bin(number: Expr, cells: Size, bins: Size) -> tuple[Expr, Expr]:
    """Where one of an adaptive pool's bins starts and ends. Neighbours may share a cell."""
    return number * cells // bins, kiln.ceil_div((number + 1) * cells, bins)


def _mean_of_bins(x: Tensor, axis: int, bins: Size) -> Tensor:
    cells = x.shape[axis]
    step = kiln.reduce_axis(kiln.ceil_div(cells, bins) + 1, "step")

    def element(*at: Expr) -> Expr:
        start, end = _bin(at[axis], cells, bins)
        term = kiln.if_then_else(
            start + step < end, x[replaced(at, axis, kiln.minimum(start + step, cells - 1))], 0
        )
        return kiln.sum(term, step) / (end - start).astype(x.dtype)

    return kiln.compute(replaced(x.shape, axis, bins), element, "adaptive_pool")


@row("adaptive_avg_pool1d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_pool(call: Call, x: Tensor, bins: Sequence[Size]) -> Tensor | None:
    if is_empty(bins):
        return None
    pairs = list(zip(x.shape[-len(bins) :], bins, strict=True))
    kernel = [cells // count for cells, count in pairs]
    if all(isinstance(cells % count, int) and cells % count == 0 for cells, count in pairs):
        return Windows(call, x, kernel, kernel, 0).pool(ops.avg_pool, False)
    result = widened(x)
    for axis, count in enumerate(bins, x.ndim - len(bins)):
        result = _mean_of_bins(result, axis, count)
    return result


@row("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(call: Call, x: Tensor, bins: Sequence[Size]) -> list[Tensor]:
    if is_empty(bins):
        return []
    lead, wide = x.ndim - len(bins), widened(x)
    pairs = list(zip(x.shape[lead:], bins, strict=True))
    steps = [kiln.reduce_axis(kiln.ceil_div(cells, count) + 1, "step") for cells, count in pairs]

    def visit(at: Sequence[Expr]) -> tuple[Expr, Expr]:
        """A value and its position. The steps beyond a short bin stay at its last cell."""
        cell, position = list(at[:lead]), typed(0, "int64")
        for number, step, (cells, count) in zip(at[lead:], steps, pairs, strict=True):
            start, end = _bin(number, cells, count)
            cell.append(kiln.maximum(kiln.minimum(kiln.minimum(start + step, end - 1), cells - 1), 0))
            position = position * cells + cell[-1]
        return wide[cell], position

    def first_position(*at: Expr) -> Expr:
        value, position = visit(at)
        is_greatest = (value == maxima[at]) | (value != value)
        return kiln.min(kiln.select(is_greatest, position, math.prod(x.shape[lead:])), axis=steps)

    maxima = kiln.compute(call.shape, lambda *at: kiln.max(visit(at)[0], axis=steps), "adaptive_pool")
    return [maxima, kiln.compute(call.shape, first_position, "max_pool_positions")]


def _spread_over_bins(gradient: Tensor, axis: int, cells: Size) -> Tensor:
    bins = gradient.shape[axis]
    number = kiln.reduce_axis(bins, "bin")
    start, end = _bin(number, cells, bins)

    def element(*at: Expr) -> Expr:
        share = gradient[replaced(at, axis, number)] / (end - start).astype(gradient.dtype)
        return kiln.sum(kiln.select((start <= at[axis]) & (at[axis] < end), share, 0), number)

    return kiln.compute(replaced(gradient.shape, axis, cells), element, "adaptive_pool_gradient")


@row("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def adaptive_pool_gradient(call: Call, gradient: Tensor, x: Tensor) -> Tensor:
    result = widened(gradient)
    for axis in range(x.ndim - _rank_of(call), x.ndim):
        result = _spread_over_bins(result, axis, x.shape[axis])
    return result
