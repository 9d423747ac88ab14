"""Convolutions that would mostly multiply padding leave those products out."""

import pytest
from emitted import launches
from graphs import Graph, assert_close, data, onnx_runtime, op, weights

import kiln


def check(y):
    """These are too large for the interpreter."""
    graph = Graph(y)
    feeds = graph.feeds()
    assert_close(kiln.compile(graph.model).run(feeds).values(), onnx_runtime(graph.model)(feeds))


def dilated(dilation, side=9, channels=256, **attributes):
    x = op.Conv(data(1, 3, side, side), weights(channels, 3, 1, 1))
    filters, bias = weights(128, channels, 3, 3), weights(128)
    attributes = {"pads": [dilation] * 4, **attributes}
    return op.Relu(op.Conv(x, filters, bias, dilations=[dilation] * 2, **attributes))


def products(y):
    """Less the convolution that makes the input."""
    return sum("= sum[" in stage for launch in launches(y) for stage in launch.stages) - 1


@pytest.mark.parametrize(("dilation", "count"), [(2, 1), (6, 9), (9, 1), (40, 1)])
def test_each_tap_that_sees_the_image_is_one_product(dilation, count):
    y = dilated(dilation)
    assert products(y) == count
    check(y)


def test_a_filter_wider_than_the_image_is_its_middle_tap():
    assert all("kh" not in stage for stage in launches(dilated(9))[1].stages)


@pytest.mark.parametrize(
    "attributes", [{"strides": [2, 1]}, {"pads": [12, 0, 0, 14]}, {"pads": [0, 20, 20, 6]}]
)
def test_strides_and_uneven_padding(attributes):
    check(dilated(6, **attributes))


def test_a_small_saving_is_not_worth_more_kernels():
    assert products(dilated(6, channels=8)) == 1
