"""Convolutions, and their gradients as contractions."""

from collections.abc import Sequence
from dataclasses import dataclass

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._table import Call, row, widened
from kiln.pytorch._types import Size


def for_each_axis(given: int | Sequence[Size], rank: int) -> list[int]:
    """One number stands for all the axes of a window."""
    numbers = [given] if isinstance(given, int) else given
    if not all(isinstance(number, int) for number in numbers):
        raise kiln.UnsupportedError("with a symbolic window")
    return [number for number in numbers if isinstance(number, int)] * (rank if len(numbers) == 1 else 1)


@dataclass
class Convolution:
    strides: list[int]
    pads: list[int]
    dilations: list[int]
    groups: int

    @staticmethod
    def of(
        weight: Tensor, strides: Sequence[Size], pads: Sequence[Size], dilations: Sequence[Size], groups: Size
    ) -> "Convolution":
        rank = weight.ndim - 2
        return Convolution(
            for_each_axis(strides, rank),
            for_each_axis(pads, rank),
            for_each_axis(dilations, rank),
            for_each_axis([groups], 1)[0],
        )

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        pads = [(pad, pad) for pad in self.pads]
        return ops.conv(
            x, weight, strides=self.strides, dilations=self.dilations, pads=pads, groups=self.groups
        )

    def transposed(self, y: Tensor, weight: Tensor, shape: Sequence[Size]) -> Tensor:
        """A stride leaves the extents of the result open, so `shape` gives them."""
        pads = []
        for axis, (stride, pad, dilation) in enumerate(
            zip(self.strides, self.pads, self.dilations, strict=True), 2
        ):
            reach = (y.shape[axis] - 1) * stride + (weight.shape[axis] - 1) * dilation + 1
            pads.append((pad, _library.simplified(reach - pad - shape[axis])))
        return ops.conv_transpose(
            y, weight, strides=self.strides, dilations=self.dilations, pads=pads, groups=self.groups
        )

    def weight_gradient(self, x: Tensor, y: Tensor, shape: Sequence[Size]) -> Tensor:
        """For each tap, a product of the input's channels and the output's, over all images and places."""
        outputs, inputs, *kernel = shape
        per_group = outputs // self.groups
        padded = ops.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in self.pads)])
        image = kiln.reduce_axis(y.shape[0], "n")
        places = [kiln.reduce_axis(extent, "place") for extent in y.shape[2:]]

        def element(group: Expr, output: Expr, channel: Expr, *taps: Expr) -> Expr:
            steps = zip(places, self.strides, taps, self.dilations, strict=True)
            cell = [place * stride + tap * dilation for place, stride, tap, dilation in steps]
            product = (
                padded[(image, group * inputs + channel, *cell)]
                * y[(image, group * per_group + output, *places)]
            )
            return kiln.sum(product, [image, *places])

        return ops.reshape(
            kiln.compute((self.groups, per_group, inputs, *kernel), element, "weight_gradient"), shape
        )


@row("convolution")
def convolve(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[Size],
    pads: Sequence[Size],
    dilations: Sequence[Size],
    is_transposed: bool,
    _: Sequence[Size],
    groups: Size,
) -> Tensor:
    convolution = Convolution.of(weight, strides, pads, dilations, groups)
    x, weight = widened(x), widened(weight)
    result = (
        convolution.transposed(x, weight, call.shape) if is_transposed else convolution.forward(x, weight)
    )
    return result if bias is None else ops.bias_add(result, widened(bias))


@row("convolution_backward")
def convolution_gradients(
    call: Call,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    _: object,
    strides: Sequence[Size],
    pads: Sequence[Size],
    dilations: Sequence[Size],
    is_transposed: bool,
    __: object,
    groups: Size,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    convolution = Convolution.of(weight, strides, pads, dilations, groups)
    gradient, x, weight = map(widened, (gradient, x, weight))
    if is_transposed:
        # Output padding may have left room for more windows than there were.
        windows = convolution.forward(gradient, weight)
        of_input = ops.pad(
            windows, [(0, own - extent) for own, extent in zip(x.shape, windows.shape, strict=True)]
        )
        of_weight = convolution.weight_gradient(gradient, x, weight.shape)
    else:
        of_input = convolution.transposed(gradient, weight, x.shape)
        of_weight = convolution.weight_gradient(x, gradient, weight.shape)
    of_bias = ops.reduce_sum(gradient, [0, *range(2, gradient.ndim)])
    return [
        result if is_wanted else None
        for result, is_wanted in zip((of_input, of_weight, of_bias), wanted, strict=True)
    ]


@row("col2im")
def add_up_windows(
    call: Call,
    x: Tensor,
    image: Sequence[Size],
    kernel: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    strides: Sequence[int],
) -> Tensor:
    columns = x if x.ndim == 3 else ops.reshape(x, (1, *x.shape))
    return ops.reshape(_library.col2im(columns, image, kernel, strides, dilations, pads), call.shape)


@row("grid_sampler_2d", "grid_sampler_3d")
def sample(
    call: Call, x: Tensor, grid: Tensor, interpolation: int, border: int, align_corners: bool
) -> Tensor:
    return _library.grid_sample(
        x,
        grid,
        ("linear", "nearest", "cubic")[interpolation],
        ("zeros", "edge", "reflect")[border],
        align_corners,
    )
