"""bfloat16 and the types of 8 bits and fewer, held to ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from gpu_checks import CPU_DEVICE, CUDA
from graphs import Graph, check, given, op
from onnx import TensorProto, helper

import kiln

FLOATS = [
    "bfloat16",
    *(f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
TARGETS = pytest.mark.parametrize(
    "gpu", ["cpu", CPU_DEVICE, "adreno", CUDA], ids=["cpu", "cl", "adreno", "cuda"]
)


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=f"u{dtype.itemsize}").view(dtype)


def hard_cases(name):
    """Each value, each tie between two, their neighbours in float32, and what lies beyond the type."""
    values = every_value(name).astype("f8")
    values = np.unique(values[np.isfinite(values)])
    beyond = [values[-1] * 1.03, values[-1] * 1.07, values[-1] * 1.5, 3e38, np.inf, -np.inf]
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, beyond]).astype("f")
    points = np.concatenate(
        [points, np.nextafter(points, np.float32(np.inf)), np.nextafter(points, np.float32(-np.inf))]
    )
    if name in INTEGERS:
        return points[(points >= values[0]) & (points <= values[-1])]
    if name == "float8_e8m0fnu":
        # ml_dtypes rounds the subnormal numbers of float32 up, and not to the nearest.
        return points[np.abs(points) >= np.finfo("f").tiny]
    return points if "float8" not in name and name != "bfloat16" else np.append(points, np.float32(np.nan))


def assert_same_numbers(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype("f"), expected.astype("f")
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual)[actual == 0], np.signbit(expected)[expected == 0])


def cast_tensor(x, dtype, name):
    return kiln.compute(x.shape, lambda i: kiln.cast(x[i], dtype), name=name)


@TARGETS
@np.errstate(all="ignore")
def test_every_type_converts_both_ways(gpu):
    inputs, outputs, feeds, expected = [], [], {}, {}
    for name in FLOATS + INTEGERS:
        for label, feed, dtype in [
            (f"from_{name}", every_value(name), "float32"),
            (f"to_{name}", hard_cases(name), name),
        ]:
            inputs.append(kiln.placeholder(feed.shape, feed.dtype, name=f"x_{label}"))
            outputs.append(cast_tensor(inputs[-1], dtype, label))
            feeds[f"x_{label}"], expected[label] = feed, feed.astype(dtype)
    results = kiln.build(kiln.Schedule(inputs=inputs, outputs=outputs), target=gpu).run(feeds)
    for label, result in results.items():
        assert_same_numbers(result, expected[label])


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
@np.errstate(all="ignore")
def test_constants_convert_as_kernels_do(name):
    """Weights are packed in the file, and folding takes long ones through a table."""
    values, points = every_value(name), hard_cases(name)[::7]
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    narrowed = op.Cast(points, to=code, saturate=0, round_mode="nearest")
    graph = Graph(
        op.Cast(values[1:], to=TensorProto.FLOAT),
        op.Cast(np.resize(values, 70_001), to=TensorProto.FLOAT),
        narrowed,
        opset=28,
    )
    short, long, narrow = kiln.compile(graph.model).run({}).values()
    assert_same_numbers(short, values[1:].astype("f"))
    assert_same_numbers(long, np.resize(values, 70_001).astype("f"))
    in_range = points <= values.astype("f")[np.isfinite(values.astype("f"))].max()
    assert_same_numbers(narrow[in_range], points.astype(values.dtype)[in_range])


def bfloats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(ml_dtypes.bfloat16)


@TARGETS
def test_bfloat16_rounds_after_each_of_a_long_chain_of_steps(gpu):
    a, b = bfloats(5, 37), bfloats(37, seed=1)
    y, other, expected = given(a), given(b), a
    for _ in range(10):
        y = op.Max(op.Add(op.Mul(y, other), other), op.Neg(other))
        expected = np.maximum(expected * b + b, -b)
    padded = op.Pad(y, [0, 1, 0, 2])
    graph = Graph(padded, op.ReduceMax(y, [1]), op.ArgMin(y, axis=1))
    results = list(kiln.compile(graph.model, target=gpu).run(graph.feeds()).values())
    assert_same_numbers(results[0], np.pad(expected, [(0, 0), (1, 2)]))
    assert_same_numbers(results[1], expected.max(axis=1, keepdims=True))
    np.testing.assert_array_equal(results[2][:, 0], expected.astype("f").argmin(axis=1))


@TARGETS
def test_bfloat16_layers_work_in_float32(gpu):
    x, w, image, filters = bfloats(9, 300), bfloats(300, 40), bfloats(1, 4, 9, 9), bfloats(8, 4, 3, 3)
    graph = Graph(op.MatMul(given(x), w), op.Softmax(given(x)), op.Conv(given(image), filters), opset=22)
    wide_x, wide_w, wide_image, wide_filters = (array.astype("f8") for array in (x, w, image, filters))
    windows = np.lib.stride_tricks.sliding_window_view(wide_image, (3, 3), (2, 3))
    exact = [
        wide_x @ wide_w,
        np.exp(wide_x) / np.exp(wide_x).sum(axis=1, keepdims=True),
        np.einsum("nchwij,ocij->nohw", windows, wide_filters),
    ]
    for result, expected in zip(
        kiln.compile(graph.model, target=gpu).run(graph.feeds()).values(), exact, strict=True
    ):
        assert result.dtype == x.dtype
        np.testing.assert_allclose(result.astype("f8"), expected, rtol=2**-8, atol=1e-5)


@pytest.mark.parametrize("gpu", ["cpu", "adreno"])
@pytest.mark.parametrize("name", ["int4", "uint4", "float8_e4m3fn"])
def test_a_product_with_small_weights(name, gpu):
    rng = np.random.default_rng(0)
    levels = rng.choice(every_value(name)[:100], (64, 24))
    scales = rng.uniform(0.1, 1, (2, 24)).astype("f")
    x = rng.standard_normal((3, 64)).astype("f")
    check(
        op.MatMul(given(x), op.DequantizeLinear(levels, scales, axis=0, block_size=32)),
        target=gpu,
        tolerance=(1e-4, 1e-4),
    )


def test_a_saved_model_keeps_the_types_of_its_ports(tmp_path):
    x = bfloats(4, 6)
    kiln.compile(Graph(op.Cast(given(x), to=helper.TensorProto.FLOAT8E5M2)).model).save(tmp_path / "a.kiln")
    model = kiln.load(tmp_path / "a.kiln")
    assert (model.inputs[0].dtype, model.outputs[0].dtype) == (x.dtype, ml_dtypes.float8_e5m2)
    (result,) = model.run({"x0": np.asfortranarray(x)}).values()
    assert_same_numbers(result, x.astype(ml_dtypes.float8_e5m2))
