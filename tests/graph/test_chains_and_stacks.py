"""A product in one kernel with the window after it, or with its twins."""

import numpy as np
import pytest
from emitted import emit, operators, rules
from graphs import Graph, assert_close, check, data, each, microsoft, onnx_runtime, op, weights

import kiln

# With so small a cache, small pictures are worth cutting into strips.
SMALL_CACHE = "cpu:l2=32768"


def expanded(*shape, channels=20):
    x = op.Conv(data(*shape), weights(4, shape[1], 1, 1))
    return op.Clip(op.Conv(x, weights(channels, 4, 1, 1), weights(channels, between=(1, 2))), 0.0, 6.0)


def depthwise(x, taps=3, channels=20, **window):
    return op.Relu(op.Conv(x, weights(channels, 1, taps, taps), weights(channels), group=channels, **window))


WINDOWS = {
    "padded": lambda x: depthwise(x, pads=[1, 1, 1, 1]),
    "strided": lambda x: depthwise(x, pads=[1, 0, 0, 1], strides=[2, 2]),
    "valid": lambda x: depthwise(x, taps=5, strides=[2, 1]),
    "dilated": lambda x: depthwise(x, pads=[2, 2, 2, 2], dilations=[2, 2]),
    "disjoint": lambda x: op.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2]),
    "maximum": lambda x: op.MaxPool(op.Neg(x), kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]),
}


def projected(x):
    return op.Conv(x, weights(4, 20, 1, 1))


@pytest.mark.parametrize("window", WINDOWS)
def test_a_window_follows_its_product_in_strips(window):
    y = projected(WINDOWS[window](expanded(2, 3, 61, 9)))
    assert "chain" in rules(y, target=SMALL_CACHE)
    check(y, target=SMALL_CACHE, threads=2)


@pytest.mark.parametrize("window", ["padded", "strided"])
def test_strips_of_an_open_picture(window):
    y = projected(WINDOWS[window](expanded("n", 3, "h", "w")))
    assert "chain" in rules(y, target="cpu:l2=1048576")
    check(y, target="cpu:l2=1048576", sizes=each(n=[1, 2, 0, 1], h=[2, 23, 4, 70], w=[2, 9, 4, 3]))


@pytest.mark.parametrize("window", ["strided", "disjoint"])
def test_strips_of_one_line(window):
    y = projected(WINDOWS[window](expanded(2, 3, 20, 30)))
    assert "chain" in rules(y, target=SMALL_CACHE)
    check(y, target=SMALL_CACHE, threads=2)


def test_a_nan_stays_within_the_reach_of_its_windows():
    graph = Graph(projected(WINDOWS["padded"](expanded(1, 3, 61, 9))))
    compiled, reference = kiln.compile(graph.model, target=SMALL_CACHE), onnx_runtime(graph.model)
    for line in (0, 5, 6, 60):
        feeds = graph.feeds()
        clean = reference(feeds)[0]
        feeds["x0"][0, 0, line, 4] = np.nan
        clean[:, :, max(line - 1, 0) : line + 2, 3:6] = np.nan
        assert_close(compiled.run(feeds).values(), [clean])


def test_a_picture_that_is_cached_or_is_read_again_is_stored_whole():
    picture = expanded(2, 3, 61, 9)
    y = projected(WINDOWS["padded"](picture))
    assert "chain" not in rules(y, target="cpu:l2=1048576")
    assert "chain" not in rules(y, projected(picture), target=SMALL_CACHE)


def projection(x, columns=24):
    return op.Add(op.MatMul(x, weights(17, columns)), weights(columns))


@pytest.mark.parametrize("rows", [7, "rows"])
def test_twin_products_are_one(rows):
    x = data(2, rows, 17)
    query, key, value = (projection(x) for _ in range(3))
    y = op.MatMul(op.MatMul(query, op.Transpose(key, perm=[0, 2, 1])), value)
    assert operators(y)[0] == "matmul matmul matmul add add add"
    check(y, sizes=each(rows=[1, 0, 30]), tolerance=(1e-4, 1e-4))


def test_products_that_are_outputs_or_differ_stay_apart():
    x = data(7, 17)
    outputs = projection(x), projection(x), op.MatMul(op.Transpose(projection(x, 8)), projection(x, 9))
    assert len(operators(*outputs)) == 5
    check(*outputs)


def gated(x, product):
    gate = product(x)
    return op.Mul(op.Mul(gate, op.Sigmoid(gate)), product(x))


def test_a_gate_and_its_projection_are_one_product(target):
    y = gated(data("n", "tokens", 17), lambda x: op.MatMul(x, weights(17, 192)))
    assert emit("graph", y, target=target).count(" = sum[") == 1
    check(y, sizes=each(n=[1, 2, 1], tokens=[1, 0, 30]), target=target, tolerance=(1e-4, 1e-4))


def test_a_gate_and_its_projection_of_four_bits_are_one_product(target):
    def product(x):
        operands = (
            x,
            weights(192, 4, 16, dtype="uint8", between=(0, 256)),
            weights(192, 4, between=(0.01, 0.02)),
        )
        return microsoft.MatMulNBits(*operands, K=128, N=192, block_size=32, accuracy_level=4)

    graph = Graph(gated(data("tokens", 128), product))
    model = kiln.compile(graph.model, target=target)
    assert ": 384] = sum" in kiln.emit(graph.model, "graph", target=target)
    for feeds in (graph.feeds(tokens=count) for count in (1, 5, 70)):
        assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds), (1e-4, 1e-4))


def test_products_of_several_widths_are_one(target):
    x = data("tokens", 17)
    outputs = [op.Softmax(op.MatMul(x, weights(17, columns))) for columns in (576, 192, 192)]
    assert emit("graph", *outputs, target=target).count(" = sum[k: 17]") == 1
    check(*outputs, sizes=each(tokens=[1, 30]), target=target)


def test_only_the_position_that_is_read_is_computed():
    x = op.Relu(projection(data("n", "tokens", 17), 17))
    last = op.Gather(projection(x), -1, axis=1)
    assert emit("graph", last).count("m: 1, n: ") == 2
    check(last, sizes=each(n=[1, 3], tokens=[1, 9]))
    # A position that others depend on is not enough.
    mixed = op.Gather(op.Softmax(projection(x), axis=1), -1, axis=1)
    check(mixed, op.Gather(x, 0, axis=1), sizes=each(n=[1, 3], tokens=[1, 9]))
