import numpy as np
import pytest
from graphs import AWKWARD_SIZES, check, data, each, given, op, weights


def batch_norm(x, *shape, **attributes):
    parameters = weights(*shape), weights(*shape), weights(*shape), weights(*shape, between=(0.5, 2))
    return op.BatchNormalization(x, *parameters, **attributes)


@pytest.mark.parametrize("size", AWKWARD_SIZES)
def test_awkward_rows(size, target):
    x = data(7, size)
    check(op.Softmax(x), op.LayerNormalization(x, weights(size), weights(size)), target=target)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_axes(name, opset):
    x = data(3, 7, 17)
    apply = getattr(op, name)
    check(apply(x), apply(x, axis=0), apply(x, axis=-2), opset=opset)


def test_softmax_of_masked_and_huge_logits():
    x = given([[0, -np.inf, 1, -np.inf], [1e4, 1e4 + 1, -1e4, 0], [-3e38, -3e38, -3e38, -3e38]])
    check(op.Softmax(x))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_layer_norm_axes_and_statistics(axis):
    shape = (3, 7, 17)
    check(*op.LayerNormalization(data(*shape), weights(*shape[axis:]), axis=axis, epsilon=0.1, outputs=3))


def test_layer_norm_with_a_large_mean():
    # The sum is exact in any order, so only a one-pass variance could lose digits.
    x = given(np.float32(4096) + np.tile(np.float32([-1, 0, 0, 1]), (3, 16)))
    y = op.LayerNormalization(x, np.ones(64, np.float32), epsilon=0.5)
    check(y, oracle=lambda x: [x - 4096])


def test_float16():
    x, scale = data(3, 197, dtype="float16"), weights(197, dtype="float16")
    check(op.Softmax(x), op.LayerNormalization(x, scale))


def test_rms_norm():
    x = data(3, 7, 17)
    check(op.RMSNormalization(x, weights(17)), op.RMSNormalization(x, weights(7, 17), axis=1), opset=23)


@pytest.mark.parametrize("shape", [(3, 17), (2, 7, 77), (2, 17, 3, 7)])
def test_batch_norm(shape):
    check(batch_norm(data(*shape), shape[1], epsilon=0.01))


def test_batch_norm_of_each_cell():
    check(batch_norm(data(2, 3, 7), 3, 7, spatial=0), opset=7)


def test_instance_and_group_norm():
    x, scale, bias = data(2, 6, 7, 3), weights(6), weights(6)
    groups = (op.GroupNormalization(x, scale, bias, num_groups=count) for count in (1, 2, 6))
    check(op.InstanceNormalization(x, scale, bias), *groups)


def test_group_norm_with_parameters_for_each_group():
    scale, bias = np.float32([[2], [-1]]), np.float32([[0.5], [3]])

    def oracle(x):
        rows = x.reshape(3, 2, -1)
        normal = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
        return [(normal * scale + bias).reshape(x.shape)]

    check(
        op.GroupNormalization(data(3, 6, 7), scale[:, 0], bias[:, 0], num_groups=2), opset=18, oracle=oracle
    )


def test_other_norms():
    x = data(2, 7, 3, 17)
    norms = op.LpNormalization(x), op.LpNormalization(x, p=1, axis=1), op.MeanVarianceNormalization(x)
    check(*norms, op.LRN(x, size=3, alpha=0.5, beta=0.6, bias=2.0))


def test_symbolic_rows():
    x = data("rows", "n")
    check(op.Softmax(x), op.LogSoftmax(x, axis=0), sizes=each(rows=AWKWARD_SIZES[::-1], n=AWKWARD_SIZES))
    check(op.LayerNormalization(data("rows", 77), weights(77), weights(77)), sizes=each(rows=[0, 1, 17]))
