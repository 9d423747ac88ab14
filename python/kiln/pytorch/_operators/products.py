"""Matrix products.

PyTorch flattens the batches of a product, and unflattens its result. These rows take the operands as they
were before, so that the maps round a product keep their axes, and fuse with it.
"""

from kiln import Tensor, ops
from kiln.pytorch._table import Call, are_same, row, widened
from kiln.pytorch._types import Scalar


def _with_batches(call: Call, x: Tensor, kept: int) -> Tensor:
    """`x` before its leading axes were made one, if its last `kept` axes stayed."""
    source = call.before_reshaping(x)
    return source if source.ndim > x.ndim and are_same(source.shape[-kept:], x.shape[-kept:]) else x


@row("mm")
def product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    result = ops.matmul(widened(_with_batches(call, a, 1)), widened(b))
    return call.reshape(ops.cast(result, call.dtype), call.shape)


@row("addmm")
def product_with_bias(call: Call, bias: Tensor, a: Tensor, b: Tensor, beta: Scalar, alpha: Scalar) -> Tensor:
    def is_exactly(factor: Scalar, value: int) -> bool:
        return isinstance(factor, int | float) and factor == value

    def scaled(x: Tensor, factor: Scalar) -> Tensor:
        return widened(x) if is_exactly(factor, 1) else call.map(lambda v, by: v * by, x, factor)

    rows = _with_batches(call, a, 1) if bias.ndim < 2 else a
    result = scaled(ops.matmul(widened(rows), widened(b)), alpha)
    # Not even a NaN in the bias then reaches the result.
    if not is_exactly(beta, 0):
        result = ops.add(result, scaled(ops.cast(bias, result.dtype), beta))
    return call.reshape(ops.cast(result, call.dtype), call.shape)


@row("bmm")
def batched_product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    batch = max((_with_batches(call, x, 2).shape[:-2] for x in (a, b)), key=len)
    left, right = (widened(call.reshape(x, (*batch, *x.shape[1:]))) for x in (a, b))
    return call.reshape(ops.cast(ops.matmul(left, right), call.dtype), call.shape)
