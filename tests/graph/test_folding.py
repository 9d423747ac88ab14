"""What is known at compile time costs nothing at run time."""

import re

import numpy as np
import pytest
from emitted import launches, operators
from graphs import check, data, given, op, weights
from onnx import TensorProto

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


def batch_norm(x, channels):
    return op.BatchNormalization(x, *(weights(channels, between=(0.5, 1.5)) for _ in range(4)))


def is_scaled_at_run_time(y):
    maps = [stage for launch in launches(y) for stage in launch.stages if "sum[" not in stage]
    return any(re.search(" [*/] ", re.sub(r"\[.*?\]", "", stage)) for stage in maps)


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_batch_norm_is_folded_into_the_weights(groups):
    y = batch_norm(op.Conv(data(2, 6, 7, 7), weights(6, 6 // groups, 1, 3), weights(6), group=groups), 6)
    assert not is_scaled_at_run_time(y)
    check(y)


def test_a_chain_of_scales_and_shifts_is_folded():
    y = op.MatMul(data(3, 7), weights(7, 17))
    y = op.Div(op.Sub(op.Mul(weights(17), op.Add(y, 1.0)), weights(17)), 3.0)
    assert not is_scaled_at_run_time(y)
    check(y)


@pytest.mark.parametrize("rows", [7, "rows"])
def test_a_scale_is_folded_across_views(rows):
    heads = op.Reshape(op.Add(op.MatMul(data(rows, 7), weights(7, 12)), weights(12)), [0, 3, 4])
    y = op.Mul(op.Transpose(heads, perm=[1, 0, 2]), weights(3, 1, 4))
    assert not is_scaled_at_run_time(y)
    check(y, sizes=[{"rows": 5}])


def test_shared_weights_take_a_scale_for_each_use():
    x, shared = data(1, 6, 7, 7), weights(6, 6, 1, 1)
    check(batch_norm(op.Conv(x, shared), 6), batch_norm(op.Conv(x, shared), 6), op.Conv(x, shared))


def test_a_sum_that_is_also_read_unscaled_keeps_its_weights():
    y = op.Conv(data(1, 6, 7, 7), weights(6, 6, 1, 1))
    check(op.Add(batch_norm(y, 6), y))


@pytest.mark.parametrize(
    "scale",
    [
        lambda y: op.Mul(y, weights(5, 1)),
        lambda y: op.Mul(op.Reshape(y, [3, 5]), weights(5)),
        lambda y: op.Mul(op.Slice(y, [1], [3], [1]), weights(2)),
        lambda y: op.Mul(y, data(3)),
        lambda y: op.Div(2.0, y),
        lambda y: op.Div(y, [0.0, 1.0, 2.0]),
        lambda y: op.Mul(y, [np.inf, 1.0, 2.0]),
        lambda y: op.Mul(y, op.Reciprocal(op.Relu(np.float32([-1, 1, 2])))),
    ],
    ids=[
        "by rows",
        "across rows",
        "of a part",
        "an input",
        "a reciprocal",
        "by zero",
        "infinite",
        "computed infinity",
    ],
)
def test_scales_that_must_stay(scale):
    y = scale(op.MatMul(data(5, 7), weights(7, 3)))
    assert is_scaled_at_run_time(y)
    check(y)


def test_a_scale_does_not_overflow_the_weights():
    tiny = given(np.full((5, 7), 1e-30), "float32")
    check(op.Mul(op.MatMul(tiny, np.full((7, 3), 1e20, np.float32)), 1e20))
