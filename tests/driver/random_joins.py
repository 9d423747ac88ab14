"""Layers for random graphs in which tensors share storage, and groups have several results.

They keep a tensor's shape wherever they can, so that many values can be joined, and are read twice.
"""

from graphs import op

WIDEST = 200


def _alike(g, x, axis=None):
    """The values that have x's type, and its shape at every size but perhaps along `axis`."""

    def outline(value):
        return [[n for i, n in enumerate(array.shape) if i != axis] for array in value.arrays]

    return [y for y in g.values if (y.dtype, y.rank) == (x.dtype, x.rank) and outline(y) == outline(x)]


def join(g, x):
    if x.rank == 0:
        return None
    axis = g.randrange(x.rank)
    parts = [x, *g.choices(_alike(g, x, axis), k=g.randint(1, 3))]
    g.shuffle(parts)
    return op.Concat(*(part.node for part in parts), axis=axis)


def cut(g, x):
    axes = [i for i, extent in enumerate(x.shape) if extent and extent > 1]
    if not axes:
        return None
    axis = g.choice(axes)
    first = g.randrange(1, x.shape[axis])
    return op.Split(x.node, [first, x.shape[axis] - first], axis=axis, outputs=2)


def project(g, x):
    if x.rank == 4 and 0 < (x.shape[1] or 0) <= WIDEST and g.chance(0.7):
        side, channels = g.choice([1, 3]), g.choice([x.shape[1], 4, 7, 32])
        filters = g.constant([channels, x.shape[1], side, side], x.dtype, 1 / side / x.shape[1] ** 0.5)
        return op.Conv(x.node, filters, pads=[side // 2] * 4)
    if x.rank == 0 or not 0 < (x.shape[-1] or 0) <= WIDEST:
        return None
    width = g.choice([x.shape[-1], 3, 16])
    return op.MatMul(x.node, g.constant([x.shape[-1], width], x.dtype, x.shape[-1] ** -0.5))


def add(g, x):
    return op.Add(x.node, g.choice(_alike(g, x)).node)


def activate(g, x):
    return g.choice([op.Relu, op.Tanh, op.Neg])(x.node)


def normalize(g, x):
    return op.Softmax(x.node) if x.rank and all(array.size for array in x.arrays) else None


def attend(g, x):
    if x.rank < 2 or not all(array.size and array.shape[-2] <= WIDEST for array in x.arrays):
        return None
    keys = op.Transpose(
        op.Tanh(g.choice(_alike(g, x)).node), perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]
    )
    shares = op.Softmax(op.MatMul(op.Tanh(x.node), keys))
    return [shares, op.MatMul(shares, x.node)]


def scan(g, x):
    # ONNX Runtime adds up a long axis too loosely to be an oracle.
    axes = [i for i, extent in enumerate(x.shape) if (extent or 0) <= WIDEST]
    return op.CumSum(x.node, g.choice(axes)) if axes else None


def view(g, x):
    if x.rank < 2:
        return None
    order = [*g.sample(range(x.rank - 1), x.rank - 1), x.rank - 1]
    choices = [
        op.Transpose(x.node, perm=order),
        op.Flatten(x.node, axis=g.randrange(x.rank)),
        op.Unsqueeze(x.node, [1]),
    ]
    return g.choice(choices)


JOINING_LAYERS = {join: 6, cut: 2, project: 7, add: 2, activate: 2, normalize: 1, attend: 1, scan: 1, view: 2}
