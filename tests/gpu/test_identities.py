"""No rewrite changes a result by more than rounding, on any target."""

import numpy as np
import pytest
from emitted import emit
from gpu_checks import ADRENO, everywhere
from graphs import Graph, assert_close, data, each, given, onnx_runtime, op
from onnx import TensorProto

import kiln


def assert_gives(machine, outputs, expected=None, tolerance=(1e-6, 0), sizes=({},)):
    graph = Graph(*outputs)
    model = kiln.compile(graph.model, target=machine)
    for size in sizes:
        feeds = graph.feeds(**size)
        assert_close(model.run(feeds).values(), expected or onnx_runtime(graph.model)(feeds), tolerance)


@everywhere
def test_scales_and_shifts_after_a_product(machine):
    def layer(x, w, shift, scale):
        product = op.MatMul(given(np.full((1, 4), x), "float32"), np.full((4, 4), w, "float32"))
        return op.Mul(op.Sub(product, shift), scale)

    greys = given(np.arange(256).repeat(9).reshape(256, 1, 3, 3), "float32")
    blurred = op.Div(op.Conv(greys, np.ones((1, 1, 3, 3), "float32")), 9.0)
    outputs = [
        layer(1e-30, 1e32, 0.0, 1e8),
        layer(1e30, 1e-20, 0.0, 1e-30),
        layer(250000.25, 1, 1e6, 1 / 0.3),
        op.Cast(blurred, to=TensorProto.UINT8),
    ]
    assert_gives(machine, outputs)


@everywhere
def test_batch_norm_about_a_large_mean(machine):
    y = op.BatchNormalization(given([[1e6 + 1]]), [1 / 0.3], [0.0], [1e6], [1.0], epsilon=0.0)
    assert_gives(machine, [y], [np.float32([[1 / 0.3]])])


@everywhere
def test_the_norm_of_a_flat_row_is_zero(machine):
    y = op.LayerNormalization(given(np.full((2, 4096), 1000.1), "float32"), np.ones(4096, "float32"))
    assert_gives(machine, [y], [np.zeros((2, 4096), "float32")])


@everywhere
def test_powers_that_are_roots(machine):
    x = np.float32([-np.inf, -2, -0.0, 0, 4, np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = [np.power(x, np.full_like(x, exponent)) for exponent in (0.5, -0.5)]
    assert_gives(machine, [op.Pow(given(x), exponent) for exponent in (0.5, -0.5)], expected)


@everywhere
def test_subnormal_exponentials(machine):
    x = np.float32([-87, -90, -95, -100])
    expected = np.exp(x.astype("float64")).astype("float32")
    assert_gives(machine, [op.Exp(given(x)), op.Sigmoid(given(x))], [expected] * 2, (1e-6, 3e-45))


@everywhere
def test_arithmetic_on_sizes_wraps(machine):
    n = op.Size(data("n"))
    r, i = op.Range(0, n, 1), np.arange(70_000)
    narrow = op.Cast(r, to=TensorProto.INT32)
    cases = [
        (op.Mod(op.Mul(op.Mul(r, 10**9), 10**9), 10), i * 10**9 * 10**9 % 10),
        (op.Div(op.Mul(r, 2**60), 2**60), i * 2**60 // 2**60),
        (op.Less(op.Pow(r, 4), 0), i**4 < 0),
        (op.Greater(op.Add(r, 2**63 - 5), r), i + (2**63 - 5) > i),
        (op.Less(op.Mul(narrow, narrow), np.int32(0)), i.astype("int32") ** 2 < 0),
        (op.Mod(op.Mul(n, 10**18), 10), (np.array([70_000]) * 10**18 % 10).reshape(())),
    ]
    outputs, expected = zip(*cases, strict=True)
    assert_gives(machine, outputs, expected, sizes=each(n=[70_000]))


@everywhere
def test_the_cells_of_a_resize_to_symbolic_sizes(machine):
    x = data(1, "n")
    outputs = [
        op.Resize(x, None, [1.0, scale], coordinate_transformation_mode="asymmetric", nearest_mode=rounding)
        for scale, rounding in [(3.0, "ceil"), (0.6, "floor"), (1.7, "round_prefer_ceil")]
    ]
    assert_gives(machine, outputs, sizes=each(n=[10, 77]))


@pytest.mark.parametrize(
    ("after", "is_corrected"),
    [
        (lambda q: op.Floor(op.Add(q, 0.5)), True),
        (lambda q: op.Cast(op.Transpose(q), to=TensorProto.INT32), True),
        (lambda q: op.Equal(q, 3.0), True),
        (lambda q: op.Sign(op.Sub(q, 3.0)), True),
        (lambda q: op.Floor(op.ReduceSum(op.CumSum(q, 0))), True),
        (op.Relu, False),
        (lambda q: op.Floor(op.Exp(q)), False),
    ],
)
def test_on_opencl_only_a_quotient_before_a_step_is_corrected(after, is_corrected):
    y = after(op.Div(data(3, 4), data(3, 4)))
    assert ("bitcast" in emit("graph", y, target=ADRENO)) == is_corrected
    assert "bitcast" not in emit("graph", y)
