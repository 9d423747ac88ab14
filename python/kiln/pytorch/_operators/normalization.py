"""Norms. Their gradients, and a batch norm in training, are left to PyTorch's decompositions."""

from collections.abc import Sequence

from kiln import Tensor, _library, ops
from kiln.pytorch._table import Call, full, row
from kiln.pytorch._types import Size


def _normalized(
    call: Call, x: Tensor, first_axis: int, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> list[Tensor]:
    """The result, the mean, and one over the deviation."""
    mean, scale = _library.moments(x, range(first_axis, x.ndim), epsilon)
    result = call.map(lambda v, centre, by: (v - centre) * by, x, mean, scale)
    if weight is not None:
        result = call.map(lambda v, by: v * by, result, weight)
    if bias is not None:
        result = call.map(lambda v, shift: v + shift, result, bias)
    return [result, mean, scale]


@row("native_layer_norm")
def layer_norm(
    call: Call, x: Tensor, shape: Sequence[Size], weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> list[Tensor]:
    return _normalized(call, x, x.ndim - len(shape), weight, bias, epsilon)


@row("native_group_norm")
def group_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    images: Size,
    channels: Size,
    _: Size,
    groups: int,
    epsilon: float,
) -> list[Tensor]:
    split = (groups, channels // groups)
    weight, bias = (t and ops.reshape(t, (*split, *[1] * (x.ndim - 2))) for t in (weight, bias))
    result, *moments = _normalized(
        call, call.reshape(x, (images, *split, *x.shape[2:])), 2, weight, bias, epsilon
    )
    return [call.reshape(result, x.shape), *(ops.reshape(moment, (images, groups)) for moment in moments)]


@row("_native_batch_norm_legit_no_training")
def batch_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _: float,
    epsilon: float,
) -> list[Tensor]:
    weight, bias = weight or full(mean.shape, 1, mean.dtype), bias or full(mean.shape, 0, mean.dtype)
    result = ops.batch_norm(x, weight, bias, mean, variance, epsilon)
    # On a CPU the statistics come back empty.
    if call.traced(1).shape[0] == 0:
        return [result]
    return [result, mean, call.map(lambda v: _library.power(v + epsilon, -0.5), variance)]
