"""The layers of random graphs. Each takes the graph and a value, and proposes nodes that read it."""

import math

import numpy as np
from graphs import op
from onnx import TensorProto

# Large enough that a nearly constant row does not magnify rounding errors.
EPSILON = 0.05
# A layer's weights grow with the square of its channels, so wider tensors get no product.
MOST_CHANNELS = 600


def fixed(shape):
    """The shape of a constant that broadcasts to `shape`."""
    return [1 if extent is None else extent for extent in shape]


def scalar(x, value):
    return np.array(value, x.dtype)


def is_empty(x):
    """ONNX Runtime is no oracle for windows, sums and norms over nothing."""
    return any(array.size == 0 for array in x.arrays)


def is_hollow(x):
    """Whether an axis other than the batch is ever empty. ONNX Runtime does handle an empty batch."""
    return any(0 in array.shape[1:] for array in x.arrays)


def any_axis(g, x):
    return g.choice([x.rank - 1, g.randrange(x.rank)])


def window(g, x):
    """The attributes of a window that fits the image."""
    sides = [min(array.shape[i] for array in x.arrays) for i in range(2, x.rank)]
    size = g.choice([1, 2, 3, 3, 3, 5, 7])
    kernel = [size if g.chance(0.85) else g.randint(1, 4) for _ in sides]
    pads = g.choice([[k // 2 for k in kernel] * 2, [0, 0] * len(sides), [g.randrange(k) for k in kernel * 2]])
    kernel = [
        min(k, side + pads[i] + pads[i + len(sides)])
        for i, (k, side) in enumerate(zip(kernel, sides, strict=True))
    ]
    strides = [g.choice([1, 1, 1, 2])] * len(sides) if g.chance(0.85) else [g.randint(1, 3) for _ in sides]
    return {"kernel_shape": kernel, "pads": pads, "strides": strides}


def is_image(x):
    return 3 <= x.rank <= 5 and x.shape[1] is not None and not is_hollow(x)


def conv(g, x):
    if not is_image(x) or x.shape[1] > MOST_CHANNELS:
        return None
    channels = x.shape[1]
    groups = g.choice([1, 1, 1, channels, g.choice([d for d in range(1, channels + 1) if channels % d == 0])])
    each = g.choice([1, 1, 2, 3, 16]) if groups > 1 else g.choice([channels, g.extent() or 64])
    attributes = window(g, x)
    taps = attributes["kernel_shape"]
    scale = (channels // groups * math.prod(taps)) ** -0.5
    bias = [g.operand([groups * each], x.dtype)] if g.chance(0.5) else []
    if g.chance(0.08):
        weight = g.operand([channels, each, *taps], x.dtype, scale)
        return op.ConvTranspose(x.node, weight, *bias, group=groups, **attributes)
    if g.chance(0.1):
        attributes["dilations"] = [g.randint(1, 2) for _ in taps]
    weight = g.operand([groups * each, channels // groups, *taps], x.dtype, scale)
    return op.Conv(x.node, weight, *bias, group=groups, **attributes)


def bottleneck(g, x):
    """Wide enough for Winograd's algorithm."""
    if x.rank != 4 or not is_image(x) or x.shape[1] > MOST_CHANNELS:
        return None
    channels, width = x.shape[1], g.choice([48, 64, 77])
    widened = op.Conv(x.node, g.constant([width, channels, 1, 1], x.dtype, channels**-0.5))
    filters = g.constant([width, width, 3, 3], x.dtype, (9 * width) ** -0.5)
    return op.Conv(widened, filters, pads=g.choices([0, 1, 1, 1, 2], k=4))


def pool(g, x):
    if not is_image(x):
        return None
    return g.choice(
        [
            op.MaxPool(x.node, **window(g, x)),
            op.AveragePool(x.node, count_include_pad=g.randint(0, 1), **window(g, x)),
            g.choice([op.GlobalAveragePool, op.GlobalMaxPool])(x.node),
        ]
    )


def batch_norm(g, x):
    if x.rank < 2 or not x.shape[1]:
        return None
    scale, bias, mean, spread = (g.constant([x.shape[1]], x.dtype) for _ in range(4))
    return op.BatchNormalization(x.node, scale, bias, mean, np.abs(spread) + scalar(x, 0.5))


def activation(g, x):
    y = x.node
    functions = [op.Relu, op.Relu, op.Sigmoid, op.Tanh, op.Neg, op.Abs, op.Erf, op.HardSwish, op.Gelu]
    return g.choice(
        [
            g.choice(functions)(y),
            op.Clip(y, scalar(x, 0), scalar(x, 6)),
            op.Mul(y, op.Sigmoid(y)),
            op.Where(op.Greater(y, scalar(x, 0)), y, op.Add(y, y)),
            g.choice([op.Mul, op.Div, op.Add, op.Sub])(y, scalar(x, 2)),
        ]
    )


def combine(g, x, other):
    operator = g.choice([op.Add, op.Add, op.Mul, op.Mul, op.Sub, op.Max, op.Min])
    return operator(*g.sample([x.node, other], 2))


def broadcast(g, x):
    first = g.choice([0, g.randint(0, x.rank)])
    shape = [extent if g.chance(0.5) else 1 for extent in fixed(x.shape[first:])]
    if g.chance(0.15):
        shape = [g.extent() if extent == 1 else 1 for extent in x.shape]
    return combine(g, x, g.operand(shape, x.dtype))


def residual(g, x):
    def broadcasts(y):
        pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
        return y.dtype == x.dtype and all(a == b or 1 in (a, b) for a, b in pairs)

    return combine(g, x, g.choice([y for y in g.values if y is not x and broadcasts(y)] or [x]).node)


def matmul(g, x):
    if x.rank == 0 or is_empty(x):
        return None
    if x.rank >= 2 and g.chance(0.25):
        swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        others = [y.node for y in g.values if y.shape[-2:] == x.shape[-2:] and not is_empty(y)]
        return op.MatMul(*g.sample([x.node, op.Transpose(g.choice(others), perm=swapped)], 2))
    is_left = x.rank == 1 or g.chance(0.75)
    depth = x.shape[-1 if is_left else -2]
    if depth is None or depth > MOST_CHANNELS:
        return None
    width = g.choice([depth, g.extent() or 130])
    shape = [depth, width] if is_left else [width, depth]
    if x.rank == 2 and is_left and g.chance(0.4):
        weight = g.operand(shape[::-1], x.dtype, depth**-0.5)
        return op.Gemm(x.node, weight, g.operand([width], x.dtype), transB=1, alpha=g.choice([1.0, 0.5]))
    batch = [extent if g.chance(0.7) else 1 for extent in fixed(x.shape[:-2])]
    other = g.operand(g.choice([shape] * 5 + [[depth], batch + shape]), x.dtype, depth**-0.5)
    return op.MatMul(x.node, other) if is_left else op.MatMul(other, x.node)


def normalize(g, x):
    if x.rank == 0 or is_empty(x) or x.dtype.kind != "f":
        return None
    # Differences of large float16 values are mostly rounding, and ONNX Runtime does not round between nodes.
    if any(y.dtype == np.float16 for y in g.values) and max(np.abs(array).max() for array in x.arrays) > 8:
        return None
    axis = any_axis(g, x)
    centred = op.Sub(x.node, op.ReduceMean(x.node, [axis]))
    variance = op.ReduceMean(op.Mul(centred, centred), [axis])
    powers = op.Exp(op.Sub(x.node, op.ReduceMax(x.node, [axis])))
    choices = [
        g.choice([op.Softmax, op.Softmax, op.LogSoftmax])(x.node, axis=axis),
        op.Div(centred, op.Sqrt(op.Add(variance, scalar(x, EPSILON)))),
        op.Div(powers, op.ReduceSum(powers, [axis])),
    ]
    if None not in x.shape[axis:]:
        parameters = [g.operand(x.shape[axis:], x.dtype) for _ in range(g.randint(1, 2))]
        choices.append(op.LayerNormalization(x.node, *parameters, axis=axis, epsilon=EPSILON))
    if is_image(x):
        parameters = [g.operand([x.shape[1]], x.dtype) for _ in range(2)]
        choices.append(op.InstanceNormalization(x.node, *parameters, epsilon=EPSILON))
    return g.choice(choices)


def reduce(g, x):
    if x.rank == 0 or is_empty(x):
        return None
    if g.chance(0.1):
        return op.CumSum(x.node, any_axis(g, x), reverse=g.randint(0, 1))
    operators = [op.ReduceSum, op.ReduceMax, op.ReduceMin, op.ReduceSumSquare]
    operators += [op.ReduceMean, op.ReduceL2, op.ReduceLogSumExp] if x.dtype.kind == "f" else []
    axes = g.sample(range(x.rank), g.choice([1, g.randint(1, x.rank)]))
    return g.choice(operators)(x.node, axes, keepdims=g.randint(0, 1))


def argmax(g, x):
    """Only where rounding cannot change the winner."""
    if x.rank == 0 or is_empty(x) or any(y.dtype == np.float16 for y in g.values):
        return None
    axis = any_axis(g, x)
    leads = [np.diff(np.sort(array, axis), axis=axis).swapaxes(axis, -1)[..., -1:] for array in x.arrays]
    if x.dtype.kind == "f" and any(np.any(lead < 1e-3) for lead in leads):
        return None
    position = op.ArgMax(x.node, axis=axis, keepdims=1, select_last_index=g.randint(0, 1))
    return position if g.chance(0.6) else op.GatherElements(x.node, position, axis=axis)


def transpose(g, x):
    return op.Transpose(x.node, perm=g.sample(range(x.rank), x.rank)) if x.rank >= 2 else None


def reshape(g, x):
    if x.rank == 0 or is_empty(x):
        return op.Unsqueeze(x.node, [0])
    first = g.randrange(x.rank)
    end = g.randint(first + 1, min(first + 3, x.rank))
    if None in x.shape[first:]:
        return op.Flatten(x.node, axis=first)
    left = math.prod(x.shape[first:end])
    parts = []
    for _ in range(g.randint(0, 2)):
        parts.append(g.choice([d for d in range(1, left + 1) if left % d == 0]))
        left //= parts[-1]
    return op.Reshape(x.node, [0] * first + [*parts, left] + x.shape[end:])


def cut(g, x):
    if x.rank == 0:
        return None
    axis = g.randrange(x.rank)
    extent = min(array.shape[axis] for array in x.arrays)
    start = g.randrange(extent or 1)
    if x.shape[axis] and g.chance(0.3):
        parts = g.choice([[start, extent - start], [extent // 2, extent - extent // 2]])
        return op.Split(x.node, parts, axis=axis, outputs=2)
    step = g.choice([1, 1, 1, 2, 3, -1])
    end = -1000 if step < 0 else g.choice([1000, start + 1, g.randint(start, extent) + 1])
    return op.Slice(x.node, [g.choice([start, -1 if step < 0 else 0])], [end], [axis], [step])


def concat(g, x):
    if x.rank == 0:
        return None
    axis = g.choice([min(1, x.rank - 1), g.randrange(x.rank)])
    before, after = x.shape[:axis], x.shape[axis + 1 :]

    def outline(y):
        return y.dtype, y.rank, [array.shape[:axis] + array.shape[axis + 1 :] for array in y.arrays]

    parts = [y.node for y in g.values if outline(y) == outline(x)]
    if None not in before + after:
        parts.append(g.operand([*before, g.extent(), *after], x.dtype))
    return op.Concat(*g.choices(parts, k=g.randint(0, 1)), x.node, g.choice(parts), axis=axis)


def gather(g, x):
    if x.rank == 0 or is_empty(x):
        return None
    axis = g.randrange(x.rank)
    extent = min(array.shape[axis] for array in x.arrays)
    shape = g.choice([[], [1], [3], [2, 7]])
    if extent > 3 and g.chance(0.4):
        return op.Gather(x.node, g.data(shape, "int64"), axis=axis)
    positions = [g.randrange(-extent, extent) for _ in range(math.prod(shape))]
    return op.Gather(x.node, np.reshape(positions, shape), axis=axis)


def enlarge(g, x):
    if x.rank == 0 or is_empty(x):
        return None
    pads = [g.choice([0, 0, 0, 1, 2]) for _ in range(2 * x.rank)]
    return g.choice(
        [
            op.Pad(x.node, pads, scalar(x, g.choice([0, 0, 1]))),
            op.Pad(x.node, pads, mode="edge"),
            op.Expand(x.node, [g.choice([1, 3, 17]) if extent == 1 else 1 for extent in [1, *x.shape]]),
            op.Tile(x.node, [g.choice([1, 1, 2]) for _ in x.shape]),
            op.Resize(x.node, None, [1.0 if i < 2 else 2.0 for i in range(x.rank)], mode="nearest"),
        ]
    )


def cast(g, x):
    return op.Cast(x.node, to=TensorProto.DOUBLE if x.dtype == np.float32 else TensorProto.FLOAT)


LAYERS = {
    conv: 16,
    bottleneck: 3,
    pool: 5,
    batch_norm: 4,
    activation: 10,
    broadcast: 7,
    residual: 8,
    matmul: 10,
    normalize: 6,
    reduce: 4,
    argmax: 2,
    transpose: 5,
    reshape: 6,
    cut: 5,
    concat: 4,
    gather: 3,
    enlarge: 3,
    cast: 1,
}
