"""Places where a device, or a lower precision, could round a result into another one altogether."""

import numpy as np
import pytest
from gpu_checks import CPU_DEVICE, CUDA, DESKTOP, check, on
from graphs import data, given, op, weights
from onnx import TensorProto

TARGETS = pytest.mark.parametrize("gpu", ["cpu", DESKTOP, CUDA], ids=["cpu", "desktop", "cuda"])


@on(CPU_DEVICE, CUDA)
def test_only_sums_of_products_are_fused(gpu):
    """Fused, the difference is the rounding error of one square, which may be negative."""
    x = data(40)
    y = op.Sqrt(op.Sub(op.Mul(x, x), op.Mul(op.Abs(x), op.Abs(x))))
    # Oclgrind never fuses.
    check(gpu, y, runner=lambda model, feeds, _: model.run(feeds))


@TARGETS
def test_the_terms_of_a_norm_may_be_beyond_float16(gpu):
    def rows_near(value):
        return op.MatMul(data(4, 16, between=(value / 10, value / 6)), weights(16, 32, between=(0, 1)))

    exponentials = op.ReduceSum(op.Exp(rows_near(16)), [1])
    check(gpu, op.ReduceL2(rows_near(300), [1]), op.Log(exponentials), precision="mixed")


@TARGETS
def test_the_angles_of_a_rotary_embedding_keep_their_digits(gpu):
    """Exporters write them as a matmul of frequencies and positions. Float16 has no odd number past 2048."""
    positions = op.Cast(given(np.arange(3000, 3032).reshape(1, 1, 32)), to=TensorProto.FLOAT)
    angles = op.Transpose(op.MatMul(weights(1, 8, 1, between=(0, 1)), positions), perm=[0, 2, 1])
    check(gpu, op.Sin(op.Concat(angles, angles, axis=2)), precision="mixed")
