"""Convolutions and pools in every layout, against the plain operators in ONNX Runtime."""

import numpy as np
import pytest
from graphs import Graph, assert_close, given, onnx_runtime, op
from packing import packed
from programs import raises

import kiln
from kiln import ops


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, "float32")


def run(call, *arrays):
    inputs = [kiln.placeholder(array.shape, name=f"x{n}") for n, array in enumerate(arrays)]
    feeds = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
    output = call(*inputs)
    return kiln.build(kiln.Schedule(inputs, [output])).run(feeds)[output.name]


def reference(node):
    graph = Graph(node)
    return onnx_runtime(graph.model)(graph.feeds())[0]


def assert_real_lanes(actual, expected, layout):
    expected = packed(expected, layout)
    assert_close([np.where(np.isnan(expected), expected, actual)], [expected])


@pytest.mark.parametrize(
    ("layout", "extents"),
    [("NHWC", ()), ("NCHW8c", 10), ("NHWC4c", 10), ("HWIO4o", 3), ("OIHW4i2o", (10, 3)), ("NC3wHW", 7)],
)
def test_pack_and_unpack(layout, extents):
    x = random(3, 10, 5, 7)
    assert_close([run(lambda x: ops.pack(x, layout), x)], [packed(x, layout, 0)])
    assert_close([run(lambda x: ops.unpack(x, layout, extents), packed(x, layout))], [x])


def test_a_symbolic_extent_is_cut_too():
    x = kiln.placeholder((1, kiln.dim("c"), 2), name="x")
    y = ops.pack(x, "NWC8c")
    model = kiln.build(kiln.Schedule([x], [y]))
    for array in (random(1, channels, 2) for channels in (1, 8, 10)):
        assert_close(model.run({"x": array}).values(), [packed(array, "NWC8c", 0)])


@pytest.mark.parametrize(
    ("layout", "weight_layout"),
    [("NHWC", "HWIO"), ("NCHW4c", "OIHW4o"), ("NHWC4c", "HWIO4o"), ("NCHW8c", "OIHW8o")],
)
@pytest.mark.parametrize(("inputs", "outputs", "groups"), [(3, 10, 1), (1, 8, 1), (10, 10, 10), (18, 27, 9)])
def test_conv(layout, weight_layout, inputs, outputs, groups):
    x, w = random(2, inputs, 7, 6), random(outputs, inputs // groups, 3, 2)
    if inputs == groups > 1:
        weight_layout = weight_layout.replace("HWIO", "HWOI")
    actual = run(
        lambda x, w: ops.conv(x, w, strides=[2, 1], pads=[(1, 0), (1, 1)], groups=groups, layout=layout),
        packed(x, layout),
        packed(w, weight_layout),
    )
    expected = reference(op.Conv(given(x), w, strides=[2, 1], pads=[1, 1, 0, 1], group=groups))
    assert_real_lanes(actual, expected, layout)


@pytest.mark.parametrize(
    ("layout", "weight_layout"),
    [("NCHW", "OIHW"), ("NCHW4c", "OIHW4o"), ("NHWC4c", "HWIO4o"), ("NHWC4c", "HWOI4o")],
)
def test_depthwise_with_a_multiplier(layout, weight_layout):
    x, w = random(1, 3, 5, 6), random(6, 1, 3, 3)

    def convolve(x, w):
        y = ops.conv(x, w, groups=3, layout=layout, weight_layout=weight_layout, channels=6)
        assert "block depthwise_conv" in str(kiln.Schedule([x, w], [y]))
        return y

    stored = w.reshape(3, 2, 3, 3) if "HWOI" in weight_layout else w
    actual = run(convolve, packed(x, layout), packed(stored, weight_layout))
    assert_close([actual], [packed(reference(op.Conv(given(x), w, group=3)), layout, 0)])


@pytest.mark.parametrize(
    ("layout", "weight_layout"), [("NHWC", "HWOI"), ("NCHW4c", "IOHW4o"), ("NHWC4c", "HWOI4o")]
)
def test_conv_transpose(layout, weight_layout):
    x, w = random(1, 3, 4, 5), random(3, 6, 3, 2)
    stored = packed(w.swapaxes(0, 1), weight_layout)
    actual = run(
        lambda x, w: ops.conv_transpose(x, w, strides=[2, 2], layout=layout), packed(x, layout), stored
    )
    assert_real_lanes(actual, reference(op.ConvTranspose(given(x), w, strides=[2, 2])), layout)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW4c", "NHWC8c"])
@pytest.mark.parametrize(("pool", "node"), [(ops.max_pool, op.MaxPool), (ops.avg_pool, op.AveragePool)])
def test_pools(layout, pool, node):
    x = -np.abs(random(2, 10, 7, 6))
    actual = run(
        lambda x: pool(x, [3, 2], strides=[2, 2], pads=[(1, 1), (1, 0)], layout=layout), packed(x, layout)
    )
    expected = reference(node(given(x), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 0]))
    assert_real_lanes(actual, expected, layout)


@pytest.mark.parametrize(
    "name", ["", "NHW", "NCHWW", "NCHW4", "NCHWc", "NCHW4C", "NCHW0c", "NCHW4c4c", "NCHW4o", "nchw"]
)
def test_names_that_are_no_layout(name):
    with raises(f"'{name}' is not a layout"):
        ops.pack(kiln.placeholder((1, 2, 3, 4)), name)


def test_mistakes_are_explained():
    x, w = kiln.placeholder((1, 1, 5, 5, 4)), kiln.placeholder((1, 1, 3, 3, 4))
    with raises("the layout NCHW8c needs the extent 8 along axis 4"):
        ops.max_pool(x, [2, 2], layout="NCHW8c")
    with raises("in the layout NCHW4c cannot have 5 cells along C"):
        ops.unpack(x, "NCHW4c", 5)
    with raises("'OIHW4o' is a layout of weights, not of images"):
        ops.conv(x, w, layout="OIHW4o")
    with raises("does not tell how many channels the result has"):
        ops.conv(x, w, groups=2, layout="NCHW4c")
