"""Which nodes share a kernel."""

import numpy as np
import pytest
from emitted import operators
from graphs import check, data, op, weights


def linear(x, inputs, outputs):
    return op.Add(op.MatMul(x, weights(inputs, outputs)), weights(outputs))


def assert_fuses(*outputs, into):
    assert operators(*outputs) == into
    check(*outputs)


def test_a_product_takes_its_bias_activation_and_residual():
    x = data(7, 17)
    assert_fuses(op.Add(op.Relu(linear(x, 17, 17)), x), into=["matmul add relu add"])


def test_an_epilogue_may_fork_and_join():
    y = linear(data(7, 17), 17, 77)
    gelu = op.Mul(y, op.Add(op.Erf(op.Div(y, np.sqrt(np.float32(2)))), 1.0))
    assert_fuses(gelu, into=["matmul add div erf add mul"])


def test_a_window_takes_its_padding_and_activation():
    y = op.MaxPool(data(1, 3, 7, 17), kernel_shape=[3, 3], pads=[1] * 4)
    assert_fuses(op.Relu(y), into=["maxpool relu"])


def test_an_epilogue_ends_at_a_value_that_is_needed_elsewhere():
    y = op.Relu(linear(data(7, 17), 17, 17))
    assert_fuses(op.MatMul(op.Tanh(y), op.Transpose(y)), into=["matmul add relu", "tanh", "matmul"])


def test_an_epilogue_does_not_read_two_different_elements():
    y = op.MatMul(data(17, 7), weights(7, 17))
    assert_fuses(op.Add(y, op.Transpose(y)), into=["matmul", "add"])


def test_an_epilogue_does_not_broadcast():
    y = op.MatMul(data(1, 7), weights(7, 17))
    assert_fuses(op.Add(y, data(3, 17)), into=["matmul", "add"])


def test_of_two_products_that_meet_one_takes_the_sum():
    x = data(7, 17)
    y = op.Add(op.MatMul(x, weights(17, 3)), op.MatMul(x, weights(17, 3)))
    assert_fuses(y, into=["matmul", "matmul add"])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_decomposed_softmax_is_one_kernel(axis):
    x = data(3, 17, 77)
    powers = op.Exp(op.Sub(x, op.ReduceMax(x, [axis])))
    assert_fuses(op.Div(powers, op.ReduceSum(powers, [axis])), into=["reducemax sub exp reducesum div"])


def test_a_decomposed_layer_norm_is_one_kernel():
    x = op.Add(data(7, 77), data(7, 77))
    centred = op.Sub(x, op.ReduceMean(x, [-1]))
    spread = op.Sqrt(op.Add(op.ReduceMean(op.Pow(centred, 2.0), [-1]), 1e-5))
    y = op.Add(op.Mul(op.Div(centred, spread), weights(77)), weights(77))
    assert_fuses(y, into=["add reducemean sub pow reducemean add sqrt div mul add"])


def test_a_scan_is_a_kernel_of_its_own():
    assert_fuses(op.Neg(op.CumSum(op.Abs(data(3, 7)), 1)), into=["abs", "cumsum", "neg"])


def test_a_long_chain_of_diamonds_is_cut_into_a_few_kernels():
    y = data(3, 17)
    for _ in range(30):
        y = op.Mul(op.Sigmoid(y), op.Cos(y))
    assert 1 < len(operators(y)) < 10
    check(y)


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_batch_norm_costs_no_kernel(groups):
    y = op.Conv(data(2, 6, 7, 7), weights(6, 6 // groups, 1, 3), weights(6), group=groups)
    y = op.Relu(op.BatchNormalization(y, *(weights(6, between=(0.5, 1.5)) for _ in range(4))))
    assert "conv batchnormalization relu" in operators(y)
    check(y)
