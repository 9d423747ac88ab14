"""The error of a sum does not grow with its length, under any rule, in any layout, on any target.

Equal terms are the worst, since every addition rounds the same way.
"""

import numpy as np
import pytest
from gpu_checks import CUDA, everywhere
from graphs import Graph, data, op
from onnx import TensorProto

import kiln

LENGTH = 100_003
TENTH = np.float32(0.1)


def tenths(*shape, dtype="float32"):
    return data(*shape, dtype=dtype, between=(TENTH, TENTH))


def assert_all_are(expected, outputs, target="cpu"):
    graph = Graph(*outputs)
    for name, result in kiln.compile(graph.model, target=target).run(graph.feeds(n=LENGTH)).items():
        np.testing.assert_allclose(result, expected, 1e-5, err_msg=name)


@everywhere
@pytest.mark.parametrize("n", [LENGTH, "n"])
def test_reductions(machine, n):
    outputs = [
        op.ReduceMean(tenths(n, 3)),
        op.ReduceMean(tenths(n, 20), [0]),
        op.ReduceMean(tenths(2, n), [1]),
        op.ReduceMean(tenths(n, 2, 3), [0, 2]),
        op.AveragePool(tenths(1, 2, n), kernel_shape=[LENGTH - 2]),
    ]
    assert_all_are(TENTH, outputs, machine)


@everywhere
@pytest.mark.parametrize("n", [LENGTH, "n"])
def test_products(machine, n):
    x = tenths(n, 4)
    outputs = [
        op.MatMul(op.Transpose(x), x),
        op.MatMul(tenths(1, n), x),
        op.MatMul(tenths(3, n), tenths(n)),
        op.Conv(tenths(1, 1, n), np.full((3, 1, LENGTH), TENTH)),
    ]
    assert_all_are(LENGTH * np.float64(TENTH) ** 2, outputs, machine)


@everywhere
def test_sums_whose_order_is_fixed(machine):
    places = data("n", dtype="int64", between=(0, 1))
    outputs = [
        op.Gather(op.CumSum(tenths("n"), 0), -1),
        op.ScatterElements(np.zeros(1, "float32"), places, tenths("n"), reduction="add"),
        op.ScatterND(np.zeros(1, "float32"), op.Unsqueeze(places, [1]), tenths("n"), reduction="add"),
    ]
    assert_all_are(LENGTH * np.float64(TENTH), outputs, machine)


def test_the_samples_of_a_region():
    box = np.float32([[0, 0, 400, 400]])
    assert_all_are(TENTH, [op.RoiAlign(tenths(1, 1, 401, 401), box, [0])])


def test_constants_that_are_folded():
    constant = np.full((LENGTH, 2), TENTH)
    means = [op.ReduceMean(constant, [0]), op.ReduceMean(op.Abs(constant))]
    assert_all_are(2 * TENTH, [op.Add(mean, tenths(2)) for mean in means])


@pytest.mark.slow
def test_tensor_cores():
    graph = Graph(
        op.MatMul(
            *(op.Cast(tenths(*s, dtype="float16"), to=TensorProto.FLOAT) for s in [(32, "n"), ("n", 32)])
        )
    )
    model = kiln.compile(graph.model, target=CUDA)
    assert [launch.rules for launch in model.launches] == [["tensor-cores"]]
    [result] = model.run(graph.feeds(n=LENGTH)).values()
    np.testing.assert_allclose(result, LENGTH * np.float64(np.float16(TENTH)) ** 2, 1e-5)


@everywhere
def test_infinities_stay_infinite(machine):
    x = data(3000, 3, name="x")
    graph = Graph(op.ReduceSum(x, [0], keepdims=0), op.Gather(op.CumSum(x, 0), -1))
    feeds = graph.feeds()
    feeds["x"][5] = [np.inf, -np.inf, np.inf]
    feeds["x"][2000, 2] = -np.inf
    for result in kiln.compile(graph.model, target=machine).run(feeds).values():
        np.testing.assert_array_equal(result, [np.inf, -np.inf, np.nan])


def test_a_running_sum_may_reach_the_largest_float():
    x = np.float32([-3.0423614e31, 3.4028235e38, 0, 1])
    graph = Graph(op.CumSum(data(4, name="x"), 0))
    [result] = kiln.compile(graph.model).run({"x": x}).values()
    np.testing.assert_allclose(result, np.cumsum(x), 1e-6)
