"""Tensors and weights lie in memory as their kernels want them, and views cost no kernel."""

import re

import pytest
from emitted import launches, operators
from graphs import check, data, op, weights

AVX2 = "cpu:arch=x86-64-v3"


def test_a_cnn_is_channels_last_inside_with_no_kernel_to_transpose():
    x = op.Relu(op.Conv(data(2, 3, 13, 15), weights(24, 3, 3, 3)))
    x = op.MaxPool(x, kernel_shape=[2, 2])
    y = op.Conv(op.Conv(x, weights(24, 1, 3, 3), group=24, pads=[1] * 4), weights(24, 24, 1, 1))
    y = op.Gemm(op.Flatten(op.GlobalAveragePool(op.Add(y, x))), weights(7, 24), transB=1)
    assert operators(y) == ["conv relu", "maxpool", "conv", "conv add", "globalaveragepool", "gemm"]
    images = [launch.arguments[0][1] for launch in launches(y)[:5]]
    assert images == [[2, 3, 13, 15], [2, 11, 13, 24], *[[2, 10, 12, 24]] * 3]
    check(y)


def test_a_concatenation_follows_its_parts():
    x = data(1, 3, 5, 7)
    joined = op.Concat(op.Conv(x, weights(16, 3, 1, 1)), op.Conv(x, weights(8, 3, 1, 1)), axis=1)
    y = op.Conv(joined, weights(3, 24, 1, 1))
    assert launches(y)[2].arguments[0] == ("concat", [1, 5, 7, 24])
    check(y)


@pytest.mark.parametrize("transposed", [0, 1])
def test_weights_are_packed_as_panels_of_whole_vectors(transposed):
    y = op.Gemm(data(17, 7), weights(77, 7) if transposed else weights(7, 77), transB=transposed)
    [launch] = launches(y, target=AVX2)
    panels, depth, width = launch.shape_of("weights")
    assert (depth, width % 8) == (7, 0)
    assert (panels - 1) * width < 77 <= panels * width
    check(y)


def test_filters_are_packed_in_the_order_of_the_image():
    y = op.Conv(op.Conv(data(1, 3, 9, 9), weights(7, 3, 1, 1)), weights(8, 7, 2, 5))
    assert launches(y, target=AVX2)[1].shape_of("weights") == [1, 2, 5, 7, 8]


def test_a_constant_image_under_filters_that_are_an_input():
    check(op.Conv(weights(1, 8, 9, 9), data(17, 8, 3, 3), pads=[1] * 4))
    check(op.Conv(weights(1, 8, 9, 9), data(8, 1, 3, 3), group=8))


@pytest.mark.parametrize("seq", [17, "seq"])
def test_the_views_of_an_attention_block_cost_no_kernel(seq):
    x = data(2, seq, 48)

    def by_head(order):
        return op.Transpose(op.Reshape(op.MatMul(x, weights(48, 48)), [0, 0, 3, 16]), perm=order)

    scores = op.Softmax(op.Div(op.MatMul(by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])), 4.0))
    mixed = op.Transpose(op.MatMul(scores, by_head([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = op.MatMul(op.Reshape(mixed, [0, 0, 48]), weights(48, 48))
    assert operators(y) == ["matmul matmul matmul", "matmul div softmax matmul", "matmul"]
    check(y, sizes=[{"seq": 7}], tolerance=(1e-4, 1e-4))


def test_a_chain_of_views_is_one_copy():
    y = op.Slice(op.Transpose(op.Reshape(data(6, 35), [6, 5, 7]), perm=[2, 0, 1]), [1], [7], [0], [2])
    y = op.Expand(op.Unsqueeze(y, [0]), [2, 1, 1, 1])
    [launch] = launches(y)
    assert len(launch.stages) == 1
    check(y)


def test_a_view_that_needs_division_is_copied_before_a_product():
    x = op.Reshape(op.Transpose(data(7, 6)), [7, 6])
    y = op.MatMul(x, data(6, 17))
    _, product = launches(y)
    assert not re.search("//|%", product.stages[0])
    check(y)
