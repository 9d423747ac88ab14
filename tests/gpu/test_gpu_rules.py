"""Every GPU rule on awkward sizes: OpenCL under Oclgrind, which finds races, and CUDA on the emulator."""

import re

import numpy as np
import pytest
from emitted import emit
from gpu_checks import (
    ADRENO,
    CPU_DEVICE,
    CUDA,
    DESKTOP,
    adreno,
    check,
    launches_of,
    on,
    opencl,
    rules_of,
)
from graphs import data, each, given, op, weights

PRECISIONS = pytest.mark.parametrize("precision", ["fp32", "mixed"])
MIXED_IS_SLOW = pytest.mark.parametrize("precision", ["fp32", pytest.param("mixed", marks=pytest.mark.slow)])


def product_rule(gpu, precision):
    if gpu == CUDA and precision == "mixed":
        return "tensor-cores"
    return "shared-tiles" if gpu in (CUDA, DESKTOP) else "register-tiles"


def active(*shape):
    """An input that `mixed` goes on to store as float16, since it has been through a window."""
    return op.MaxPool(data(*shape), kernel_shape=[2], pads=[1, 0])


def attention(queries, keys, size=8, mask=None):
    q, k, v = data(1, 2, queries, size), data(1, 2, keys, size), data(1, 2, keys, size)
    scores = op.Mul(op.MatMul(q, op.Transpose(k, perm=[0, 1, 3, 2])), 0.3)
    return op.MatMul(op.Softmax(scores if mask is None else op.Add(scores, mask)), v)


@on(ADRENO, DESKTOP, CPU_DEVICE, CUDA)
def test_injective(gpu):
    model = check(
        gpu,
        op.Relu(op.Add(data(7, 33), data(33))),
        op.Sigmoid(op.Mul(data(7, 33), data(7, 33))),
        op.Concat(data(3, 5), op.Gather(data(9, 6), op.Clip(given([8, -1, 0]), -9, 8)), axis=1),
    )
    assert rules_of(model.launches) == {"injective"}


@on(ADRENO, DESKTOP, CUDA)
def test_scalars_and_empty_tensors(gpu):
    check(gpu, op.Neg(data()), op.ReduceSum(data("n", 3), [0]), op.Neg(data("n", 3)), sizes=each(n=[0, 5]))


@on(ADRENO, DESKTOP, CPU_DEVICE, CUDA)
@PRECISIONS
def test_matmul(gpu, precision):
    model = check(
        gpu,
        op.Relu(op.Add(op.MatMul(data(37, 19), weights(19, 21)), weights(21))),
        op.Gemm(data(5, 35), data(17, 35), transB=1),
        precision=precision,
    )
    assert product_rule(gpu, precision) in rules_of(launches_of(model, "relu"))
    assert product_rule(gpu, precision) in rules_of(launches_of(model, "gemm"))


@on(slow=(ADRENO, DESKTOP, CPU_DEVICE, CUDA))
@PRECISIONS
def test_more_products(gpu, precision):
    check(
        gpu,
        op.MatMul(data(2, 1, 7, 17), data(3, 17, 3)),
        op.Gemm(data(17, 33), data(17, 9), data(9), transA=1),
        op.Gemm(data(16, 8), data(24, 16), transA=1, transB=1),
        op.MatMul(data(9, 1), data(1, 7)),
        op.MatMul(data(16, 32), data(32, 32)),
        precision=precision,
    )


@pytest.mark.slow
@PRECISIONS
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_the_largest_tiles(arch, precision):
    """With one multiprocessor, reads are all that counts."""
    y = op.Relu(op.MatMul(data(250, 77), weights(77, 253)))
    model = check(f"cuda:arch={arch},units=1", y, precision=precision)
    assert model.launches[-1].grid == [4, 1, 1]


@on(ADRENO, DESKTOP, CPU_DEVICE, CUDA)
@PRECISIONS
def test_convolution(gpu, precision):
    y = op.Conv(data(2, 5, 7, 6), weights(7, 5, 3, 2), weights(7), pads=[1, 0, 2, 1], strides=[2, 1])
    model = check(gpu, op.Relu(y), precision=precision)
    assert product_rule(gpu, precision) in rules_of(launches_of(model, "relu"))


@on(ADRENO, DESKTOP, CPU_DEVICE, CUDA)
@MIXED_IS_SLOW
def test_matvec(gpu, precision):
    model = check(
        gpu,
        op.Gemm(data(1, 77), weights(37, 77), weights(37), transB=1),
        op.MatMul(data(17, 197), data(197)),
        precision=precision,
    )
    assert "matvec" in rules_of(launches_of(model, "gemm")) & rules_of(launches_of(model, "matmul"))


@on(ADRENO, DESKTOP, CPU_DEVICE, CUDA)
@MIXED_IS_SLOW
def test_window(gpu, precision):
    depthwise = op.Conv(data(1, 7, 7, 9), weights(7, 1, 3, 3), weights(7), group=7, pads=[1, 1, 1, 1])
    pool = op.MaxPool(op.Relu(depthwise), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1])
    model = check(gpu, pool, precision=precision)
    assert "window" in rules_of(launches_of(model, "relu")) & rules_of(launches_of(model, "maxpool"))


@on(ADRENO, DESKTOP, CPU_DEVICE, CUDA)
@MIXED_IS_SLOW
def test_reduction(gpu, precision):
    x = data if precision == "fp32" else active
    model = check(
        gpu,
        op.Softmax(x(1, 3, 77)),
        op.Softmax(x(2, 37, 7), axis=1),
        op.LayerNormalization(x(1, 3, 388), weights(388), weights(388)),
        op.ArgMax(data(5, 197), axis=1),
        precision=precision,
    )
    for operator in ("softmax", "layernormalization", "argmax"):
        assert "reduction" in rules_of(launches_of(model, operator))
    assert "fallback" not in rules_of(model.launches)


@on(slow=(ADRENO, DESKTOP, CPU_DEVICE, CUDA))
def test_more_reductions(gpu):
    check(
        gpu,
        op.ReduceMax(data(3, 5, 7, 9, between=(-9, -1)), [0, 2]),
        op.ReduceProd(data(17, 3, between=(0.9, 1.1)), [0], keepdims=0),
        op.ReduceSum(data(3, 77, dtype="int64"), [1]),
        op.ReduceMin(data(3, 77, dtype="int8"), [1]),
        op.ReduceMean(data(7, 1, 3), [1]),
        op.LogSoftmax(data(1, 1025)),
        op.InstanceNormalization(data(2, 3, 5, 7), weights(3), weights(3)),
        op.ArgMin(data(3, 300, dtype="int32"), axis=1, select_last_index=1),
        op.ArgMax(data(300, 5, dtype="int32"), axis=0),
    )


@on(DESKTOP, CUDA)
@MIXED_IS_SLOW
def test_transpose(gpu, precision):
    x = data(2, 37, 17) if precision == "fp32" else active(2, 37, 17)
    # With no second reader, the window would negate too, and a mere copy to an output reads float32.
    outputs = op.Transpose(op.Neg(x), perm=[0, 2, 1]), op.Abs(x)
    model = check(gpu, *outputs, precision=precision)
    assert [launch.rules for launch in launches_of(model, "neg")] == [["transpose"]]
    graph = emit("graph", *outputs, target=gpu, precision=precision)
    read = re.findall(r": (\w+)\[2, 37, 17\]\)  # neg", graph)
    assert read == ["float32" if precision == "fp32" else "float16"]


@on(ADRENO, DESKTOP, CUDA)
def test_fallback(gpu):
    scatter = op.ScatterElements(data(4, 5), given([[3, 0, 3, 1, 1]] * 2), data(2, 5), reduction="add")
    assert "fallback" in rules_of(check(gpu, op.CumSum(data(7, 9), 1), scatter).launches)


@on(DESKTOP, CUDA)
def test_a_long_reduction_with_few_results_is_split_among_groups(gpu):
    x = data(20011, between=(0, 1))
    for y in (op.ReduceSum(x), op.ArgMax(x)):
        parts, total = check(gpu, y).launches
        assert parts.grid[0] > total.grid[0] == 1


@pytest.mark.parametrize("precision", [pytest.param("fp32", marks=pytest.mark.slow), "mixed"])
def test_split_k(precision):
    model = check(CUDA, op.Relu(op.MatMul(data(7, 1320), weights(1320, 17))), precision=precision)
    parts, total = model.launches
    assert product_rule(CUDA, precision) in parts.rules
    assert parts.grid[0] > 2
    assert total.nodes[-1].startswith("relu")


def test_the_parts_of_a_split_product_are_float32_and_their_sum_is_float16():
    hidden = op.Relu(op.MatMul(data(7, 1320), weights(1320, 32)))
    graph = emit("graph", op.MatMul(hidden, weights(32, 32)), target=CUDA, precision="mixed")
    assert re.search(r"\(\w+_parts: float32", graph)
    assert re.search(r"\(relu: float16", graph)


@on(DESKTOP, CUDA, slow=(ADRENO,))
def test_a_row_of_symbolic_length_has_a_kernel_for_each_range(gpu):
    y = op.Softmax(data(2, "n"))
    model = check(gpu, y, sizes=each(n=[1, 32, 33, 1023, 1024]))
    assert len({launch.kernel for launch in model.launches}) == 3
    assert len(re.findall(r" if .*?n < ", emit("graph", y, target=gpu))) >= 2


@on(DESKTOP, CUDA, slow=(ADRENO,))
@MIXED_IS_SLOW
def test_one_symbolic_row_is_a_matrix_vector_product(gpu, precision):
    y = op.MatMul(data("n", 19), weights(19, 21))
    model = check(gpu, y, precision=precision, sizes=each(n=[1, 2, 35]))
    assert rules_of(model.launches) >= {"matvec", product_rule(gpu, precision)}


@on(slow=(ADRENO, DESKTOP, CUDA))
def test_symbolic_convolution_and_attention(gpu):
    conv = op.Relu(op.Conv(data("n", 3, "s", 5), weights(6, 3, 3, 3), pads=[1, 1, 1, 1]))
    pool = op.MaxPool(conv, kernel_shape=[2, 2], strides=[2, 2])
    check(gpu, pool, attention("s", "s"), sizes=each(n=[2, 1], s=[2, 19]))


@pytest.mark.parametrize(
    "gpu",
    [
        adreno(threads=1),
        opencl(threads=48),
        pytest.param("cuda:arch=sm_80,max_threads=32,shared_memory=1024", marks=pytest.mark.slow),
    ],
)
def test_rules_keep_within_small_limits(gpu):
    outputs = [
        op.MatMul(data(17, 9), data(9, 7)),
        op.Softmax(data(2, 300)),
        op.ReduceSum(data(300, 3), [0]),
        op.Transpose(data(17, 33)),
        attention(3, 5),
    ]
    most = int(re.search(r"max_threads=(\d+)", gpu)[1])
    assert all(np.prod(launch.group) <= most for launch in check(gpu, *outputs).launches)
