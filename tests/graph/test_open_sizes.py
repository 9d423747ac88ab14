"""Models with open sizes get the kernels that fixed ones do, and no more of them."""

import numpy as np
import pytest
from emitted import emit, launches, rules
from graphs import check, data, each, op, weights


def test_like_layers_share_a_kernel_whatever_their_resolution():
    x = op.Conv(data("n", 3, "h", "w"), weights(16, 3, 1, 1))
    for _ in range(3):
        x = op.Relu(op.Conv(op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), weights(16, 16, 1, 1)))
    y = op.GlobalMaxPool(x)
    # A small cache would have the largest layer chained to its pool.
    layers = launches(y, target=f"cpu:l2={64 << 20}")
    kernels = [launch.kernel for launch in layers if launch.operators == ["conv", "relu"]]
    assert len(kernels) == 3
    assert len(set(kernels)) == 1
    check(y, sizes=each(n=[1, 2], h=[8, 23], w=[9, 40]))


def test_a_concatenation_needs_no_kernel_although_its_extents_are_formulas():
    x = op.Conv(data("n", 3, "h", "w"), weights(8, 3, 3, 3), strides=[2, 2])
    parts = [op.Relu(op.Conv(x, weights(channels, 8, 1, 1))) for channels in (16, 24)]
    y = op.GlobalMaxPool(op.Conv(op.Concat(*parts, axis=1), weights(8, 40, 1, 1)))
    assert ["concat"] not in [launch.operators for launch in launches(y)]
    check(y, sizes=each(n=[1, 2, 1], h=[3, 12, 9], w=[3, 7, 40]))


def test_one_row_has_its_own_kernel_although_the_batch_is_open():
    y = op.MatMul(data("batch", "length", 17), weights(17, 33))
    assert "if batch * length == 1, else" in emit("graph", y)
    check(y, sizes=each(batch=[1, 1, 3, 0, 5], length=[1, 7, 1, 4, 13]))


@pytest.mark.parametrize(("channels", "groups"), [(32, 4), (24, 8), (17, 1)])
def test_a_norm_over_groups_as_exporters_write_it(channels, groups):
    x = op.Conv(data("n", 3, "h", "w"), weights(channels, 3, 1, 1), weights(channels))
    ones, zeros = np.ones(groups, "float32"), np.zeros(groups, "float32")
    normal = op.Reshape(op.InstanceNormalization(op.Reshape(x, [0, groups, -1]), ones, zeros), op.Shape(x))
    y = op.Conv(op.Mul(normal, weights(channels, 1, 1)), weights(5, channels, 1, 1))
    assert "fallback" not in ", ".join(rules(y))
    check(y, sizes=each(n=[1, 2, 1], h=[2, 5, 33], w=[2, 7, 40]), tolerance=(1e-4, 1e-4))


@pytest.mark.parametrize("reader", [op.Identity, op.Relu, op.Softmax])
def test_many_parts_with_lengths_of_their_own_are_copied_one_by_one(reader):
    names = [f"n{i}" for i in range(24)]
    y = reader(op.Concat(*(data(2, name) for name in names), axis=1))
    assert max(len(launch.arguments) for launch in launches(y)) == 1
    check(y, sizes=[{name: i % 4 for i, name in enumerate(names)}])
