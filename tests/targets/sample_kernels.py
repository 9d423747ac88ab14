"""A small model for each way through the CPU rules. Every size leaves a tail in every vector width."""

from collections.abc import Callable
from dataclasses import dataclass

from graphs import data, op, weights


@dataclass
class Sample:
    rule: str
    shape: tuple
    layer: Callable

    def output(self):
        return self.layer(data(*self.shape))


def channels_last(x):
    """The caller's image is [n, h, w, c], so that vectors of channels run up to the end of its memory."""
    return op.Transpose(x, perm=[0, 3, 1, 2])


PADS = [1, 1, 1, 1]

SAMPLES = {
    "matmul by weights": Sample("matmul", (17, 7), lambda x: op.Relu(op.MatMul(x, weights(7, 77)))),
    "matmul of weights": Sample("matmul", (7, 77), lambda x: op.MatMul(weights(17, 7), x)),
    "matmul that packs": Sample(
        "matmul", (3, 19, 7), lambda x: op.MatMul(x, op.Transpose(x, perm=[0, 2, 1]))
    ),
    "matmul by a vector": Sample("reduction", (17, 77), lambda x: op.MatMul(x, data(77))),
    "conv": Sample("matmul", (2, 3, 7, 9), lambda x: op.Conv(x, weights(19, 3, 3, 3), pads=PADS)),
    "strided conv": Sample("matmul", (1, 3, 9, 9), lambda x: op.Conv(x, weights(7, 3, 3, 3), strides=[2, 2])),
    "grouped conv": Sample("matmul", (1, 6, 7, 7), lambda x: op.Conv(x, weights(14, 3, 3, 3), group=2)),
    "depthwise conv": Sample(
        "window",
        (1, 7, 9, 19),
        lambda x: op.Conv(channels_last(x), weights(19, 1, 3, 3), group=19, pads=PADS),
    ),
    "average pool": Sample(
        "window", (1, 3, 7, 19), lambda x: op.AveragePool(x, kernel_shape=[3, 3], pads=PADS)
    ),
    "strided pool": Sample(
        "window", (1, 3, 7, 39), lambda x: op.AveragePool(x, kernel_shape=[3, 3], strides=[2, 2])
    ),
    "softmax of rows": Sample("reduction", (7, 77), op.Softmax),
    "softmax of columns": Sample("reduction", (7, 77), lambda x: op.Softmax(x, axis=0)),
    "layer norm": Sample("reduction", (7, 77), lambda x: op.LayerNormalization(x, data(77))),
    "sum of columns": Sample("reduction", (7, 77), lambda x: op.ReduceSum(x, [0])),
    "sum of rows": Sample("reduction", (7, 77), lambda x: op.ReduceSum(x, [1])),
    "elementwise": Sample("injective", (7, 77), lambda x: op.Tanh(op.Add(x, data(77)))),
    "transpose": Sample("injective", (19, 77), op.Transpose),
    "reversal": Sample("injective", (7, 77), lambda x: op.Slice(x, [-1], [-99], [1], [-1])),
    "padding": Sample("injective", (7, 77), lambda x: op.Pad(x, [0, 3, 0, 17])),
    "concatenation": Sample("injective", (7, 19), lambda x: op.Concat(x, data(7, 3), x, axis=1)),
    "scan": Sample("fallback", (7, 77), lambda x: op.CumSum(x, 1)),
}

WINOGRAD = Sample("transform", (1, 18, 22, 51), lambda x: op.Conv(channels_last(x), weights(51, 51, 3, 3)))
