"""Winograd's convolutions are used where they pay, and stay accurate."""

import numpy as np
import pytest
from emitted import launches
from graphs import Graph, assert_close, data, each, onnx_runtime, op, weights

import kiln

# The greatest error over the greatest result, by the side of a tile.
ERROR_BOUNDS = {2: 3e-6, 4: 3e-5}
SAME = [1, 1, 1, 1]


def conv(batch, channels, height, width, filters=None, taps=(3, 3), **attributes):
    """The pointwise layer before it makes the image channels-last, as it is inside a network."""
    x = op.Conv(data(batch, 8, height, width), weights(channels, 8, 1, 1))
    filters = filters or weights(channels, channels // attributes.get("group", 1), *taps)
    return op.Conv(x, filters, weights(channels), **attributes)


def tile_side(y):
    """None for a direct convolution."""
    shapes = [shape for launch in launches(y) for name, shape in launch.arguments if name == "winograd"]
    return shapes[0][0] - 2 if shapes else None


def assert_accurate(y, side, sizes=({},), target="cpu"):
    assert tile_side(y) == side
    graph = Graph(y)
    compiled, reference = kiln.compile(graph.model, target=target), onnx_runtime(graph.model)
    for size in sizes:
        feeds = graph.feeds(**size)
        expected = reference(feeds)
        bound = ERROR_BOUNDS[side] * np.abs(expected[0]).max()
        assert_close(compiled.run(feeds).values(), expected, (0, bound))


@pytest.mark.parametrize(
    ("side", "shape", "pads"),
    [
        (4, (1, 64, 16, 16), SAME),
        (4, (1, 77, 17, 23), [0, 0, 0, 0]),
        (4, (3, 48, 15, 13), [2, 0, 1, 1]),
        (2, (1, 128, 8, 10), SAME),
        (2, (1, 131, 9, 12), [0, 0, 0, 0]),
        (2, (2, 128, 6, 7), [0, 1, 1, 0]),
    ],
)
def test_sizes_and_paddings(side, shape, pads):
    assert_accurate(conv(*shape, pads=pads), side)


def test_with_a_residual_and_an_activation(target):
    y = conv(1, 52, 14, 15, pads=SAME)
    y = op.Relu(op.Add(op.Conv(y, weights(52, 52, 3, 3), pads=SAME), y))
    assert_accurate(y, 4, target=target)


def test_symbolic_batch():
    assert_accurate(conv("n", 48, 15, 14, pads=SAME), 4, each(n=[1, 3]))


def test_padding_that_is_not_zero():
    x = op.Pad(op.Conv(data(1, 8, 15, 15), weights(64, 8, 1, 1)), [0, 0, 1, 1, 0, 0, 1, 1], 1.0)
    assert_accurate(op.Conv(x, weights(64, 64, 3, 3)), 4)


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(conv(1, 64, 32, 32, strides=[2, 2]), id="strided"),
        pytest.param(conv(1, 64, 32, 32, strides=[1, 2]), id="strided one way"),
        pytest.param(conv(1, 64, 32, 32, dilations=[2, 2]), id="dilated"),
        pytest.param(conv(1, 64, 32, 32, taps=(5, 5)), id="5 x 5"),
        pytest.param(conv(1, 64, 32, 32, taps=(3, 1)), id="3 x 1"),
        pytest.param(conv(1, 64, 32, 32, group=64), id="depthwise"),
        pytest.param(conv(1, 128, 32, 32, group=2), id="grouped"),
        pytest.param(conv(1, 64, 32, 32, filters=data(64, 64, 3, 3)), id="filters that are an input"),
        pytest.param(conv(1, 64, "h", "w"), id="symbolic image"),
        pytest.param(conv(1, 4, 32, 32), id="few channels"),
        pytest.param(conv(1, 256, 4, 4, pads=SAME), id="few pixels"),
    ],
)
def test_other_convolutions_stay_direct(y):
    assert tile_side(y) is None
