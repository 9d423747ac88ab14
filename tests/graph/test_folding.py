"""What is known at compile time costs nothing at run time."""

import numpy as np
import pytest
from emitted import launches, operators
from graphs import Graph, assert_close, check, data, onnx_runtime, op, weights
from onnx import TensorProto

import kiln

CONSTANTS = {
    "arithmetic": lambda: op.Exp(op.Add(weights(17, 77), weights(77))),
    "transpose": lambda: op.Transpose(weights(77, 17)),
    "reversed slice": lambda: op.Slice(weights(17, 200), [160], [6], [1], [-2]),
    "padding": lambda: op.Pad(weights(14, 70), [1, 3, 2, 4]),
    "padding by ones": lambda: op.Pad(weights(14, 70), [1, 3, 2, 4], 1.0),
    "product": lambda: op.MatMul(weights(17, 30), weights(30, 77)),
    "sum": lambda: op.ReduceSum(weights(17, 3, 77), [1], keepdims=0),
    "gather": lambda: op.Gather(weights(30, 77), np.arange(17)[::-1]),
    "running sum": lambda: op.CumSum(weights(17, 77), 1),
    "cast": lambda: op.Cast(op.Transpose(weights(77, 17, dtype="float16")), to=TensorProto.FLOAT),
}


@pytest.mark.parametrize("constant", CONSTANTS)
def test_constants_leave_no_kernel(constant):
    y = op.Sub(data(17, 77), CONSTANTS[constant]())
    assert operators(y) == ["sub"]
    check(y)


def test_a_broadcast_constant_stays_small():
    y = op.Add(data(300, 77), op.Expand(weights(77), [300, 77]))
    [launch] = launches(y)
    assert [shape for _, shape in launch.arguments] == [[300, 77], [77]]
    check(y)


@pytest.mark.parametrize("batch", [3, "batch"])
def test_shape_arithmetic_leaves_no_kernel(batch):
    x = data(batch, 7, 6)
    rows = op.Mul(op.Gather(op.Shape(x), [0]), op.Gather(op.Shape(x), [1]))
    y = op.Relu(op.Reshape(x, op.Concat(rows, [2, -1], axis=0)))
    assert operators(y) == ["relu"]
    check(y, sizes=[{"batch": 5}])


@pytest.mark.parametrize("shape", [(4099,), (3, 1367), (700, 3, 5), (2, 513, 7, 2), (1201, 1, 1999)])
def test_large_constants_whose_rows_are_ragged(shape):
    """The last is shared among threads."""
    table = op.Transpose(weights(*shape[::-1], dtype="int32", between=(-99, 99)))
    folded = op.Add(op.Mul(table, table), weights(shape[-1], dtype="int32", between=(0, 9)))
    graph = Graph(*(op.Sub(data(1, dtype="int32"), y) for y in (folded, op.ReduceSum(folded, [0]))))
    model = kiln.compile(graph.model)
    assert len(model.launches) == 2
    assert_close(model.run(graph.feeds()).values(), onnx_runtime(graph.model)(graph.feeds()))
