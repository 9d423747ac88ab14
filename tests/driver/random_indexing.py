"""The layers of random graphs that index, sort and sample, or that work on shapes and integers."""

import math

import numpy as np
from graphs import Input, op
from onnx import helper
from random_layers import any_axis, is_image, scalar, window

TYPES = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint32"]


def shortest(x, axis):
    return min(array.shape[axis] for array in x.arrays)


def indices(g, shape, extent):
    """Constant or fed. Some are negative, and some repeat."""
    drawn = [g.randrange(-extent, extent) for _ in range(math.prod(shape))]
    values = np.array(drawn, "int64").reshape(shape)
    return values if g.chance(0.5) else Input(tuple(shape), values.dtype, lambda *_: values)


def is_exact(g):
    """Whether no value so far has been rounded, so that a step in a function cannot come out differently."""
    return all(y.dtype.kind != "f" for y in g.values[1:])


def top_k(g, x):
    if x.rank == 0:
        return None
    axis = any_axis(g, x)
    k = [g.randint(0, shortest(x, axis))] if g.chance(0.7) else op.Shape(x.node, start=axis, end=axis + 1)
    outputs = op.TopK(x.node, k, axis=axis, largest=g.randint(0, 1), outputs=2)
    return outputs if is_exact(g) else outputs[0]


def reduction(g):
    return g.choice(["none", "none", "add", "mul", "max", "min"])


def by_elements(g, x):
    if x.rank == 0 or shortest(x, axis := g.randrange(x.rank)) == 0:
        return None
    shape = [g.choice([shortest(x, i), g.randint(0, shortest(x, i))]) for i in range(x.rank)]
    shape[axis] = g.choice([1, 3, 12])
    places = indices(g, shape, shortest(x, axis))
    if g.chance(0.3):
        return op.GatherElements(x.node, places, axis=axis)
    return op.ScatterElements(x.node, places, g.operand(shape, x.dtype), axis=axis, reduction=reduction(g))


def by_tuples(g, x):
    if x.rank == 0:
        return None
    length = g.randint(1, x.rank)
    extent = min(shortest(x, axis) for axis in range(length))
    if extent == 0:
        return None
    tuples = g.choice([[1], [3], [2, 7]])
    places = indices(g, [*tuples, length], extent)
    if g.chance(0.3) or None in x.shape[length:]:
        return op.GatherND(x.node, places)
    return op.ScatterND(x.node, places, g.operand(tuples + x.shape[length:], x.dtype), reduction=reduction(g))


def rearrange(g, x):
    if x.rank < 2:
        return None
    axis = g.randrange(x.rank)
    choices = [
        op.Trilu(x.node, g.randint(-2, 2), upper=g.randint(0, 1)),
        op.CenterCropPad(x.node, [g.extent()], axes=[axis]),
        op.Pad(x.node, [g.randint(0, 2), g.randint(0, 2)], None, [axis], mode=g.choice(["reflect", "wrap"])),
    ]
    if x.shape[0]:
        lengths = [g.randint(0, shortest(x, 1)) for _ in range(x.shape[0])]
        choices.append(op.ReverseSequence(x.node, lengths, batch_axis=0, time_axis=1))
    if x.rank == 4:
        choices += [op.SpaceToDepth(x.node, blocksize=2), op.DepthToSpace(x.node, blocksize=2)]
    return g.choice(choices)


def resize(g, x):
    if x.rank != 4 or not is_image(x) or x.dtype.kind != "f":
        return None
    alignment = g.choice(["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"])
    attributes = {"mode": g.choice(["linear", "cubic"]), "coordinate_transformation_mode": alignment}
    return op.Resize(x.node, None, None, [g.randint(2, 19), g.randint(2, 19)], axes=[2, 3], **attributes)


def sample(g, x):
    if x.rank != 4 or not is_image(x) or not x.shape[0]:
        return None
    grid = g.operand([x.shape[0], g.randint(1, 9), g.randint(1, 19), 2], x.dtype)
    border = g.choice(["zeros", "border", "reflection"])
    corners = np.sort(np.abs(g.constant([3, 4], x.dtype, 4)), axis=1)
    images = [g.randrange(x.shape[0]) for _ in corners]
    return g.choice(
        [
            op.GridSample(x.node, grid, mode=g.choice(["linear", "cubic"]), padding_mode=border),
            op.RoiAlign(
                x.node, corners, images, output_height=2, output_width=3, sampling_ratio=g.randint(0, 2)
            ),
            op.LRN(x.node, size=3, alpha=0.1),
            op.LpPool(x.node, p=2, **window(g, x)),
        ]
    )


def from_shape(g, x):
    """Arithmetic on extents, as exporters write it."""
    if x.rank == 0:
        return None
    axis = g.randrange(x.rank)
    extent = op.Gather(op.Shape(x.node), axis)
    ramp = op.Reshape(op.Range(0, extent, 1), [-1] + [1] * (x.rank - 1 - axis))
    half = op.Unsqueeze(op.Div(extent, 2), [0])
    return g.choice(
        [
            op.Where(op.Less(ramp, g.randint(0, 5)), x.node, scalar(x, 1)),
            op.Slice(x.node, *g.choice([([0], half), (half, [1000])]), [axis]),
            op.Add(x.node, op.ConstantOfShape(op.Shape(x.node), value=_one(x.dtype))),
        ]
    )


def _one(dtype):
    return helper.make_tensor("one", helper.np_dtype_to_tensor_dtype(dtype), [1], [1])


def integers(g, x):
    if x.dtype.kind not in "iu":
        return None
    other = g.operand([], x.dtype)
    return g.choice(
        [
            g.choice([op.BitwiseAnd, op.BitwiseOr, op.BitwiseXor])(x.node, other),
            op.Mod(x.node, scalar(x, 3)),
            op.Sign(x.node),
            op.OneHot(x.node, 5, [0.0, 1.0], axis=g.randint(0, x.rank)),
            op.Where(op.Not(op.Equal(x.node, other)), x.node, scalar(x, 7)),
        ]
    )


def retype(g, x):
    """Rounding could move a real across a whole number, so those stay real."""
    dtype = np.dtype(g.choice(TYPES[:3] if x.dtype.kind == "f" else TYPES))
    return op.Cast(x.node, to=helper.np_dtype_to_tensor_dtype(dtype))


INDEXING_LAYERS = {
    top_k: 4,
    by_elements: 4,
    by_tuples: 4,
    rearrange: 4,
    resize: 2,
    sample: 4,
    from_shape: 4,
    integers: 5,
    retype: 2,
}
