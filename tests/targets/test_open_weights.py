"""Products and convolutions whose weights are inputs, as they are in training."""

import numpy as np
import pytest

import kiln
from kiln import ops

rng = np.random.default_rng(0)


def graph_of(function, *shapes):
    graph = kiln.GraphBuilder()
    graph.output("y", function(*(graph.input(f"x{i}", shape) for i, shape in enumerate(shapes))))
    return graph


def check(graph, reference, target):
    """On small whole numbers, whose sums are exact in any order."""
    model = kiln.compile(graph, target=target)
    feeds = {port.name: rng.integers(-3, 4, port.shape).astype("float32") for port in model.inputs}
    np.testing.assert_array_equal(model.run(feeds)["y"], reference(*feeds.values()))


def windows_of(x, side):
    return np.lib.stride_tricks.sliding_window_view(x, (side, side), (2, 3))


@pytest.mark.parametrize(("side", "channels"), [(1, 40), (3, 19), (3, 32), (7, 3)])
def test_a_filter_is_copied_in_squares(target, side, channels):
    graph = graph_of(lambda x, w: ops.relu(ops.conv(x, w)), (2, channels, 12, 13), (36, channels, side, side))
    check(graph, lambda x, w: np.einsum("nchwij,ocij->nohw", windows_of(x, side), w).clip(0), target)


def test_a_filter_of_one_tap_leaves_the_channels_last():
    graph = graph_of(lambda x, w: ops.reduce_max(ops.conv(x, w), [2, 3]), (1, 24, 7, 7), (64, 24, 1, 1))
    assert "h: 7, w: 7, co: 64] = sum" in kiln.emit(graph, "graph")


def test_a_weight_s_gradient_is_read_along_its_steps_and_taken_in_parts(target):
    def gradient(x, dy):
        n, h, w = (kiln.reduce_axis(extent) for extent in dy.shape[:3])
        return kiln.compute(
            (24, 3, 3, 32), lambda c, i, j, o: kiln.sum(x[n, h + i, w + j, c] * dy[n, h, w, o], [n, h, w])
        )

    graph = graph_of(gradient, (4, 42, 42, 24), (4, 40, 40, 32))
    text = kiln.emit(graph, "graph", target=target)
    assert "float32[24, 4, 42, 42]" in text and "_parts" in text
    check(
        graph,
        lambda x, dy: np.einsum("nchwij,nhwo->cijo", windows_of(x.transpose(0, 3, 1, 2), 3), dy),
        target,
    )


def test_layers_with_a_norm_between_them_are_not_attention():
    def layers(x, first, scale, second):
        return ops.matmul(ops.layer_norm(ops.matmul(x, first), scale), second)

    model = kiln.compile(graph_of(layers, (64, 384), (384, 384), (384,), (384, 512)))
    assert not any("attention" in rule for launch in model.launches for rule in launch.rules)


def test_a_flattened_image_does_not_break_up_a_weight_s_rows(target):
    def classify(x, weight):
        features = ops.reshape(ops.transpose(x, (0, 3, 1, 2)), (1, -1))
        return ops.matmul(features, ops.transpose(weight, (1, 0)))

    graph = graph_of(classify, (1, 7, 7, 32), (10, 32 * 49))
    assert "sum[k: 1568]" in kiln.emit(graph, "graph", target=target)
    check(graph, lambda x, weight: x.transpose(0, 3, 1, 2).reshape(1, -1) @ weight.T, target)
