import numpy as np
import pytest
from graphs import check, data, each, given, op
from onnx import TensorProto, numpy_helper

FIRST, LAST = -(2**63), 2**63 - 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((3, 7, 17), [21, 17]),
        ((3, 7, 17), [17, 3, 7]),
        ((2, 6, 35), [0, 2, 3, -1, 7]),
        ((1, 77, 1), [7, 1, 11]),
        ((1, 1), np.zeros(0, np.int64)),
        ((), [1, -1]),
        ((3, 0, 7), [7, -1]),
    ],
    ids=str,
)
def test_reshape(before, after):
    check(op.Reshape(data(*before), after))


def test_reshape_to_a_literal_zero():
    check(op.Reshape(data(3, 0), [0, 7], allowzero=1))


def test_flatten_squeeze_and_unsqueeze():
    x = data(3, 1, 7, 1)
    flattened = (op.Flatten(x, axis=axis) for axis in (0, 1, -1, 4))
    check(*flattened, op.Squeeze(x), op.Squeeze(x, [-1]), op.Unsqueeze(x, [-1, 0, 2]))
    check(op.Squeeze(x, axes=[1]), op.Unsqueeze(x, axes=[4, 1]), opset=11)


@pytest.mark.parametrize("order", [[0, 2, 1], [2, 0, 1], [1, 0, 2], [0, 1, 2], None], ids=str)
def test_transpose(order):
    check(op.Transpose(data(3, 17, 77), perm=order))


SLICES = [
    (1, 5, 1),
    (-3, LAST, 1),
    (FIRST, -1, 2),
    (5, 2, 1),
    (100, 200, 1),
    (-1, FIRST, -1),
    (LAST, 1, -3),
    (-100, FIRST, -1),
    (2, 5, -1),
    (1, LAST, LAST),
]


@pytest.mark.parametrize("length", [7, "n"])
def test_slice(length):
    x = data(3, length)
    slices = (op.Slice(x, [start], [end], [-1], [step]) for start, end, step in SLICES)
    check(*slices, sizes=each(n=[1, 3, 7, 17]) if length == "n" else [{}])


def test_slice_along_several_axes():
    x = data(7, 3, 17)
    check(op.Slice(x, [1, 0], [-1, 2]), op.Slice(x, *np.int32([[16, 1], [2, 6], [2, 0], [-3, 2]])))
    check(op.Slice(x, starts=[1, -5], ends=[1000, -1], axes=[0, 2]), opset=9)


def test_split():
    x = data(7, 6)
    check(*op.Split(x, [1, 0, 6], outputs=3), *op.Split(x, num_outputs=3, outputs=3))
    check(*op.Split(x, axis=-1, outputs=2), *op.Split(x, split=[3, 4], outputs=2), opset=11)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat(axis):
    shapes = ([length if i == axis % 3 else 3 for i in range(3)] for length in (1, 17, 0, 7))
    check(op.Concat(*(data(*shape) for shape in shapes), axis=axis))


def test_concat_of_symbolic_parts():
    past, new = data(2, "past", 7), data(2, "new", 7)
    check(op.Concat(past, new, past, axis=1), sizes=each(past=[0, 1, 17], new=[3, 1, 0]))


def test_expand_and_tile():
    x = data(3, 1, 7)
    check(op.Expand(x, [2, 1, 17, 1]), op.Expand(x, [1]), op.Tile(x, [2, 3, 1]), op.Tile(x, [1, 0, 3]))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    x = data(3, 7, 17)
    check(op.Pad(x, [0, 2, 3, 1, 0, 5], mode=mode), op.Pad(x, [2, -3, -1, 4], None, [1, -1], mode=mode))


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_wider_than_the_input(mode):
    y = op.Pad(data("n"), [7, 8], mode=mode)
    check(y, sizes=each(n=[1, 2, 3, 7, 8, 9, 17]), oracle=lambda x: [np.pad(x, (7, 8), mode)])


def test_pad_values():
    check(op.Pad(data(3, 7), [1, 0, 0, 2], given(1.5)), op.Pad(data(7, dtype="int64"), [1, 2], -4))
    check(op.Pad(data(3, 7), pads=[1, 0, 0, 2], value=1.5), opset=10)


def test_depth_and_space():
    x = data(2, 12, 4, 6)
    check(
        *(op.DepthToSpace(x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
        op.SpaceToDepth(x, blocksize=2),
    )


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(axis):
    x = data(7, 7, 17)
    indices = data(2, 3, dtype="int64", between=(-7, 7)), data(dtype="int32", between=(-7, 0)), -1, [2, 0, 2]
    check(*(op.Gather(x, chosen, axis=axis) for chosen in indices))


def test_gather_elements_and_tuples():
    x = data(3, 7, 17)
    along = (
        op.GatherElements(x, data(2, 7, 5, dtype="int64", between=(-3, 3)), axis=axis) for axis in (0, 2)
    )
    tuples = data(3, 5, 2, dtype="int64", between=(-3, 3))
    check(*along, op.GatherND(x, tuples), op.GatherND(x, tuples, batch_dims=1))


def test_trilu_and_one_hot():
    x = data(2, 7, 17)
    check(op.Trilu(x), op.Trilu(x, given(-2)), op.Trilu(x, 3, upper=0))
    check(op.OneHot(data(3, 7, dtype="int64"), 5, [0.5, 2.0], axis=1))


def test_generated_tensors():
    seven = numpy_helper.from_array(np.int32([7]))
    ranges = op.Range(10, 1, -3), op.Range(0.5, 3.0, 0.75), op.Range(3, 1, 1)
    constants = op.Constant(value_ints=[1, 2]), op.Constant(value_float=0.5), op.Constant(value=seven)
    check(*ranges, *constants, op.ConstantOfShape([3, 7]), op.ConstantOfShape([2], value=seven))
    check(op.EyeLike(data(3, 7), k=1, dtype=TensorProto.INT64))


def test_shape_arithmetic_on_symbolic_extents():
    x = data("batch", "seq", 6)
    batch, seq = op.Shape(x, end=1), op.Gather(op.Shape(x), 1)
    heads = op.Reshape(x, op.Concat(batch, op.Unsqueeze(seq, [0]), [2, -1], axis=0))
    rows = op.Reshape(op.Transpose(heads, perm=[0, 2, 1, 3]), [-1, 3])
    positions = op.Expand(op.Range(0, seq, 1), op.Concat(batch, [1], axis=0))
    check(rows, positions, op.Shape(rows), op.Size(x), sizes=each(batch=[1, 3, 2], seq=[1, 7, 77]))


def test_slice_of_a_table_to_a_symbolic_length():
    x = data(2, "seq")
    table = op.Slice(np.arange(20, dtype=np.float32), [0], op.Shape(x, start=1))
    check(op.Add(x, table), sizes=each(seq=[0, 1, 7, 20]))
