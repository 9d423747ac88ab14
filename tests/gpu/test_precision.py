"""What the precisions mixed and fp16 keep, and what they narrow."""

import numpy as np
import pytest
from emitted import emit
from gpu_checks import ADRENO, CUDA, DESKTOP, check, run
from graphs import Graph, data, given, op, weights
from programs import matmul, raises

import kiln

TARGETS = pytest.mark.parametrize("gpu", ["cpu", ADRENO, CUDA], ids=["cpu", "adreno", "cuda"])


def small_network():
    x = op.Relu(op.Conv(data(1, 3, 6, 5), weights(8, 3, 3, 3), weights(8), pads=[1, 1, 1, 1]))
    x = op.Add(x, op.Conv(x, weights(8, 1, 3, 3), group=8, pads=[1, 1, 1, 1]))
    return op.Softmax(op.Gemm(op.Flatten(op.GlobalAveragePool(x)), weights(5, 8), transB=1))


@pytest.mark.parametrize(
    ("gpu", "precision"), [("cpu", "mixed"), ("cpu", "fp16"), (ADRENO, "mixed"), (ADRENO, "fp16")]
)
def test_weights_are_halved_and_ports_keep_their_types(gpu, precision):
    model = check(gpu, small_network(), precision=precision)
    assert {port.dtype.name for port in model.inputs + model.outputs} == {"float32"}
    y = Graph(op.MatMul(data(8, 64), weights(64, 64))).model
    full, halved = (kiln.compile(y, target=gpu, precision=p).memory.weight_bytes for p in ("fp32", precision))
    assert halved == full // 2


@TARGETS
@pytest.mark.parametrize("lowest", [-3e38, -1e9])
def test_a_mask_beyond_float16_survives(gpu, lowest):
    """A row that is wholly masked is uniform. With an infinity for the mask, it would be NaN."""
    keep = np.tril(np.ones((5, 7), "float32"), -1)
    scores = op.Add(op.MatMul(data(5, 8), data(8, 7)), op.Mul(op.Sub(1.0, given(keep)), lowest))
    check(gpu, op.MatMul(op.Softmax(scores), data(7, 8)), precision="mixed")


@pytest.mark.parametrize("gpu", ["cpu", ADRENO], ids=["cpu", "adreno"])
def test_a_constant_or_selected_mask_beyond_float16_survives(gpu):
    keep = np.tril(np.ones((5, 7), bool), -1)
    scores = op.MatMul(data(5, 8), data(8, 7))
    added = op.Add(scores, np.where(keep, 0, -3e38).astype("float32"))
    selected = op.Where(given(keep), op.MatMul(data(5, 8), data(8, 7)), -3e38)
    check(gpu, op.Softmax(added), op.Softmax(selected), precision="mixed")


@pytest.mark.parametrize("gpu", ["cpu", DESKTOP, CUDA], ids=["cpu", "desktop", "cuda"])
def test_products_and_their_sums_are_float32(gpu):
    y = op.MatMul(given(np.full((3, 5), 300), "float32"), np.full((5, 7), 300, "float32"))
    check(gpu, y, precision="mixed")


@pytest.mark.parametrize("gpu", ["cpu", ADRENO], ids=["cpu", "adreno"])
def test_the_squares_in_a_norm_are_float32(gpu):
    x = op.MatMul(data(3, 4), weights(4, 9, between=(-300, 300)))
    check(gpu, op.LayerNormalization(x, weights(9)), precision="mixed")


def test_only_fp16_sums_in_float16():
    """Beyond 2048, float16 has only even numbers."""
    x = np.ones((2, 9), "float32")
    x[:, 0] = 2048
    graph = Graph(op.MatMul(given(x), np.ones((9, 4), "float32")))
    for precision, expected in [("mixed", 2056), ("fp16", 2048)]:
        model = kiln.compile(graph.model, target=ADRENO, precision=precision)
        (y,) = run(model, graph.feeds(), precision).values()
        assert (y == expected).all()


def test_fp16_says_what_it_needs():
    y = op.MatMul(data(2, 3), weights(3, 4))
    assert "cl_khr_fp16" not in emit("source", y, target=ADRENO, precision="mixed")
    with raises("the precision fp16 needs the extension cl_khr_fp16"):
        emit("source", y, target=ADRENO + ",fp16=0", precision="fp16")
    graph = Graph(y)
    with raises("cl_khr_fp16"):
        run(kiln.compile(graph.model, target=ADRENO, precision="fp16"), graph.feeds())


def test_a_schedule_with_steps_takes_no_precision():
    s = matmul().schedule
    s.bind(s.get_loop("i"), "blockIdx.x")
    with raises("cast its tensors to float16 yourself"):
        kiln.build(s, target=DESKTOP, precision="mixed")


@pytest.mark.parametrize("machine", ["cpu", CUDA])
def test_a_sum_over_a_product_s_batch_keeps_its_range(machine):
    products = op.MatMul(data(40, 9, 64, between=(10, 20)), data(40, 64, 12, between=(2, 4)))
    total = op.ReduceSum(products, [0], keepdims=0)
    check(machine, op.Softmax(op.Mul(total, 1e-5)), op.ReduceMax(total), precision="mixed")
