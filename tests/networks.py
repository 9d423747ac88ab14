"""Small whole networks, written as exporters write them."""

import numpy as np
from graphs import data, op, weights
from onnx import TensorProto


def conv_bn(x, inputs, outputs, kernel, stride=1, groups=1):
    window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": groups}
    y = op.Conv(x, weights(outputs, inputs // groups, kernel, kernel), **window)
    scale, variance = (weights(outputs, between=(0.5, 1.5)) for _ in range(2))
    return op.BatchNormalization(y, scale, weights(outputs), weights(outputs), variance)


def linear(x, inputs, outputs):
    bound = inputs**-0.5
    return op.Add(op.MatMul(x, weights(inputs, outputs, between=(-bound, bound))), weights(outputs))


def residual_network(image):
    x = op.Relu(conv_bn(image, 3, 16, 7, stride=2))
    x = op.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = op.Relu(op.Add(conv_bn(op.Relu(conv_bn(x, 16, 16, 3)), 16, 16, 3), x))
    main = conv_bn(op.Relu(conv_bn(x, 16, 24, 3, stride=2)), 24, 24, 3)
    x = op.Relu(op.Add(main, conv_bn(x, 16, 24, 1, stride=2)))
    return op.Gemm(op.Flatten(op.GlobalAveragePool(x)), weights(7, 24), weights(7), transB=1)


def inverted_residual(x):
    y = op.Clip(conv_bn(x, 12, 40, 1), 0.0, 6.0)
    y = conv_bn(y, 40, 40, 5, groups=40)
    y = op.Mul(y, op.Sigmoid(y))
    squeezed = op.Relu(op.Conv(op.GlobalAveragePool(y), weights(3, 40, 1, 1), weights(3)))
    gate = op.Sigmoid(op.Conv(squeezed, weights(40, 3, 1, 1), weights(40)))
    return op.Add(conv_bn(op.Mul(y, gate), 40, 12, 1), x)


def transformer_layer(batch, seq):
    width, heads = 24, 3
    ids = data(batch, seq, dtype="int64", between=(0, 50))
    mask = op.Cast(data(batch, seq, dtype="int64", between=(0, 2)), to=TensorProto.FLOAT)
    positions = op.Range(0, op.Gather(op.Shape(ids), 1), 1)
    x = op.Add(op.Gather(weights(50, width), ids), op.Gather(weights(80, width), positions))

    def by_head(order):
        shape = op.Concat(op.Shape(ids), [heads, width // heads], axis=0)
        return op.Transpose(op.Reshape(linear(x, width, width), shape), perm=order)

    def add_and_normalize(y, skip):
        return op.LayerNormalization(op.Add(y, skip), weights(width), weights(width))

    scores = op.Div(op.MatMul(by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])), np.sqrt(np.float32(8)))
    penalty = op.Mul(op.Sub(1.0, op.Unsqueeze(mask, [1, 2])), np.finfo(np.float32).min)
    mixed = op.MatMul(op.Softmax(op.Add(scores, penalty)), by_head([0, 2, 1, 3]))
    merged = op.Reshape(op.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
    x = add_and_normalize(linear(merged, width, width), x)
    hidden = linear(x, width, 40)
    gelu = op.Mul(op.Mul(hidden, op.Add(op.Erf(op.Div(hidden, np.sqrt(np.float32(2)))), 1.0)), 0.5)
    return add_and_normalize(linear(gelu, 40, width), x)
