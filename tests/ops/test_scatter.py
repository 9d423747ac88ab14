import numpy as np
import pytest
from graphs import check, data, each, given, op

REDUCTIONS = ["none", "add", "mul", "max", "min"]


def positions(*shape, extent):
    return data(*shape, dtype="int64", between=(-extent, extent))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_elements(reduction):
    x = data(4, 7, 5)
    check(
        op.ScatterElements(x, positions(3, 9, 5, extent=7), data(3, 9, 5), axis=1, reduction=reduction),
        op.ScatterElements(x, positions(4, 2, 3, extent=5), data(4, 2, 3), axis=-1, reduction=reduction),
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("count", [2, 17])
def test_tuples(reduction, count):
    x = data(5, 5, 7, dtype="int32")
    shapes = [((count, 1), (count, 5, 7)), ((2, count, 2), (2, count, 7)), ((count, 3), (count,))]
    operands = [(positions(*tuples, extent=5), data(*updates, dtype="int32")) for tuples, updates in shapes]
    check(*(op.ScatterND(x, *pair, reduction=reduction) for pair in operands))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float16", "float32"])
def test_a_mean_does_not_overflow(dtype):
    limits = np.iinfo(dtype) if "int" in dtype else np.finfo(dtype)
    x, updates = np.array([limits.max, limits.min, 5, 1], dtype), np.array([limits.max, limits.min, 2], dtype)
    scattered = op.ScatterElements(given(x), given([0, 1, 2]), given(updates), reduction="mean")
    expected = np.array([limits.max, limits.min, 3 if "int" in dtype else 3.5, 1], dtype)
    check(scattered, opset=29, oracle=lambda *_: [expected])


def test_procedures_with_nothing_to_write():
    x = data(2, 0, 3)
    scattered = op.ScatterElements(x, data(2, 0, 3, dtype="int64"), x, axis=1)
    check(scattered, op.CumSum(x, 1), oracle=lambda x, _: [x, x])


def test_symbolic_scatters():
    x = data("n", 6)
    check(
        op.ScatterElements(x, positions("n", "m", extent=6), data("n", "m"), axis=1, reduction="add"),
        op.ScatterND(op.Transpose(x), positions("m", 1, extent=6), data("m", "n")),
        sizes=each(n=[1, 3, 0, 17], m=[1, 0, 2, 9]),
    )


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_writing_into_a_cache(mode):
    starts = given([0, 2] if mode == "linear" else [6, 19])
    written = op.TensorScatter(data(2, 3, 7, 17), data(2, 3, "new", 17), starts, mode=mode)
    check(written, opset=24, sizes=each(new=[1, 5]))


def test_max_unpool():
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    pooled = op.MaxPool(data("n", 3, 7, 6), outputs=2, **window)
    check(op.MaxUnpool(*pooled, **window), sizes=each(n=[1, 3]))


@pytest.mark.parametrize(("batch_axis", "time_axis"), [(0, 1), (1, 0)])
def test_reverse_sequence(batch_axis, time_axis):
    lengths = given([0, 1, 3, 4])
    check(op.ReverseSequence(data(4, 4, 17), lengths, batch_axis=batch_axis, time_axis=time_axis))


def test_center_crop_pad():
    cropped = op.CenterCropPad(data("h", 3, "w"), [6, 5], axes=[0, -1])
    check(cropped, sizes=each(h=[1, 6, 9], w=[8, 2, 5]))


@pytest.mark.parametrize("columns", [3, 64, 1100])
def test_many_rows_that_land_on_few(columns):
    rows = positions("edges", 1, extent=5)
    updates = data("edges", columns)
    each_element = op.Expand(rows, op.Shape(updates))
    check(
        op.ScatterND(data(5, columns), rows, updates, reduction="add"),
        op.ScatterElements(data(5, columns), each_element, updates, reduction="add"),
        sizes=each(edges=[0, 3, 200]),
        tolerance=(1e-4, 1e-4),
    )
