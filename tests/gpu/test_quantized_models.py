"""Quantised models stay right on GPUs. Their scales here are powers of two, so that sums are exact."""

import ml_dtypes
import numpy as np
from gpu_checks import ADRENO, CPU_DEVICE, CUDA, DESKTOP, check, on
from graphs import data, op
from onnx import TensorProto

gpus = on(ADRENO, slow=(DESKTOP, CPU_DEVICE, CUDA))


def requantized(x, scale=2**-5):
    return op.DequantizeLinear(op.QuantizeLinear(x, scale, np.uint8(120)), scale, np.uint8(120))


def decoded(*shape, dtype="int8"):
    return op.DequantizeLinear(np.random.default_rng(0).integers(-8, 8, shape).astype(dtype), 2**-6)


@gpus
def test_a_static_network(gpu):
    x = requantized(op.Conv(requantized(data(1, 3, 10, 10)), decoded(16, 3, 3, 3), pads=[1] * 4))
    x = requantized(op.Mul(x, requantized(op.Sigmoid(x), 2**-7)))
    x = requantized(op.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    y = requantized(op.Conv(x, decoded(24, 16, 3, 3, dtype=ml_dtypes.int4), pads=[1] * 4))
    check(gpu, op.Conv(requantized(op.Concat(x, y, axis=1), 2**-4), decoded(8, 40, 1, 1)))


@gpus
def test_a_dynamic_product(gpu):
    levels, scale, zero = op.DynamicQuantizeLinear(data("n", 96), outputs=3)
    weights = np.random.default_rng(0).integers(0, 256, (96, 20), "uint8")
    y = op.Mul(op.Cast(op.MatMulInteger(levels, weights, zero, np.uint8(115)), to=TensorProto.FLOAT), scale)
    check(gpu, y, sizes=[{"n": 1}, {"n": 9}])


@gpus
def test_a_tied_embedding(gpu):
    table = decoded(300, 64, dtype=ml_dtypes.int4)
    check(gpu, op.MatMul(op.Gather(table, data(5, dtype="int64", between=(-300, 300))), op.Transpose(table)))


@on(CUDA)
def test_no_launch_computes_a_single_number(gpu):
    levels, scale, zero = op.DynamicQuantizeLinear(data(40, 96), outputs=3)
    # With all eight bits, the sums of ONNX Runtime saturate on some CPUs.
    weights = np.random.default_rng(0).integers(-64, 64, (96, 32), "int8")
    y = op.Mul(op.Cast(op.MatMulInteger(levels, weights, zero), to=TensorProto.FLOAT), op.Mul(scale, 0.01))
    assert [launch.rules for launch in check(gpu, y).launches] == [
        ["reduction"],
        ["injective"],
        ["tensor-cores"],
    ]


@on(CUDA)
def test_a_range_whose_last_step_takes_one_thread(gpu):
    for x in (data(1, 50, 384), data(2, 3)):
        check(gpu, *op.DynamicQuantizeLinear(x, outputs=3))
