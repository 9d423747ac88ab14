import numpy as np
import pytest
from graphs import AWKWARD_SIZES, check, data, each, op, weights

SHAPES = [(1, 1, 1), (1, 197, 77), (3, 7, 17), (17, 77, 3), (77, 17, 197), (197, 3, 1), (7, 1, 77)]


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_matmul_by_a_weight(m, k, n, target):
    check(op.MatMul(data(m, k), weights(k, n, between=(-0.2, 0.2))), target=target)


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_matmul_of_two_inputs(m, k, n):
    check(op.MatMul(data(m, k), data(k, n, between=(-0.2, 0.2))))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((7,), (3, 7, 17)),
        ((3, 17, 7), (7,)),
        ((2, 3, 7, 17), (17, 7)),
        ((7, 17), (2, 3, 17, 7)),
        ((3, 1, 7, 17), (1, 2, 17, 3)),
        ((0, 7), (7, 3)),
        ((3, 0), (0, 7)),
    ],
)
def test_vectors_batches_and_empty_operands(left, right):
    check(op.MatMul(data(*left), data(*right)), oracle=lambda a, b: [a @ b])


@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
def test_other_types(dtype):
    check(op.MatMul(data(7, 17, dtype=dtype), data(17, 3, dtype=dtype)))


def test_float16_adds_up_in_float32():
    # In float16, a sum of values near 1 stalls at about 2048.
    a, b = (data(*shape, dtype="float16", between=(0.9, 1.1)) for shape in ((3, 5000), (5000, 3)))
    check(op.MatMul(a, b), oracle=lambda a, b: [(a.astype(np.float32) @ b).astype(np.float16)])


@pytest.mark.parametrize("transpose_a", [0, 1])
@pytest.mark.parametrize("transpose_b", [0, 1])
def test_gemm_transposes(transpose_a, transpose_b):
    a = data(17, 7) if transpose_a else data(7, 17)
    b = weights(77, 17) if transpose_b else weights(17, 77)
    check(op.Gemm(a, b, weights(77), transA=transpose_a, transB=transpose_b))


@pytest.mark.parametrize("bias", [None, (), (3,), (7, 1), (7, 3)])
def test_gemm_scales_and_bias(bias):
    check(op.Gemm(data(7, 17), weights(17, 3), None if bias is None else data(*bias), alpha=0.5, beta=-2.0))


def test_symbolic_rows():
    y = op.Add(op.MatMul(data("batch", "seq", 17), weights(17, 77)), weights(77))
    check(y, sizes=each(batch=[1, 2, 1, 3, 1, 1, 0], seq=[*AWKWARD_SIZES, 3]))


def test_every_extent_symbolic():
    y = op.MatMul(data("m", "k"), data("depth", "n"))
    check(y, sizes=each(m=[1, 17, 7], k=[1, 3, 77], depth=[1, 3, 77], n=[1, 77, 17]))
