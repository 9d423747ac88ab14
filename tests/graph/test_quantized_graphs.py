"""What the graph passes make of quantised models: which products run in integers, and how large they stay."""

import ml_dtypes
import numpy as np
import pytest
from emitted import launches
from graphs import Graph, assert_close, check, data, given, microsoft, onnx_runtime, op, weights
from onnx import TensorProto

import kiln

rng = np.random.default_rng(0)


def codes(*shape, dtype="int8"):
    limits = ml_dtypes.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def decoded(*shape, dtype="int8", axis=0):
    step = 2.0 ** -ml_dtypes.iinfo(dtype).bits * (shape[axis] / np.prod(shape)) ** 0.5
    scales = weights(shape[axis], between=(2 * step, 4 * step))
    return op.DequantizeLinear(codes(*shape, dtype=dtype), scales, axis=axis)


def requantized(x, scale=0.03, zero=120, dtype="uint8"):
    parameters = scale, np.array(zero, dtype)
    return op.DequantizeLinear(op.QuantizeLinear(x, *parameters), *parameters)


def factor_types(*outputs, **options):
    model = kiln.compile(Graph(*outputs).model, **options)
    return [launch.factor_type for launch in model.launches if launch.factor_type]


def static_network(dtype, zero):
    def rounded(x):
        return requantized(x, zero=zero, dtype=dtype)

    def conv(x, *shape, **attributes):
        return rounded(op.Conv(x, decoded(*shape), weights(shape[0]), pads=[shape[2] // 2] * 4, **attributes))

    x = conv(rounded(data(1, 3, 20, 20)), 32, 3, 3, 3)
    x = rounded(op.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    y = conv(conv(x, 32, 1, 3, 3, group=32), 32, 32, 1, 1)
    x = rounded(op.Concat(rounded(op.Add(x, y)), conv(x, 16, 32, 3, 3), axis=1))
    return op.Gemm(rounded(op.Flatten(rounded(op.GlobalAveragePool(x)))), decoded(10, 48), transB=1)


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 120), ("int8", -3)])
def test_a_static_network_multiplies_bytes_and_passes_bytes(dtype, zero, target):
    y = static_network(dtype, zero)
    assert factor_types(y, target=target) == ["int8"] * 5
    text = kiln.emit(Graph(y).model, "graph", target=target)
    assert "float32[1, 10, 10" not in "".join(line for line in text.splitlines() if not line.startswith(" "))
    check(y, target=target, tolerance=(0, 0.02))


def every_byte(dtype):
    return given(np.arange(3 * 256 + 5).astype(dtype))


def quantized(x, scale, zero, dtype):
    return op.QuantizeLinear(x, scale, np.array(zero, dtype))


def stages_of(*outputs):
    return "\n".join(stage for launch in launches(*outputs) for stage in launch.stages)


@pytest.mark.parametrize("result", ["uint8", "int8"])
@pytest.mark.parametrize("source", ["uint8", "int8"])
def test_an_activation_function_of_bytes_is_a_table(source, result, target):
    x = op.DequantizeLinear(every_byte(source), 0.037, np.array(101, source))
    y = quantized(op.Mul(x, requantized(op.Sigmoid(x), 0.0039, 0)), 0.023, 12, result)
    assert "table[" in stages_of(y)
    assert "sigmoid" not in stages_of(y)
    check(y, target=target)


def test_a_function_of_two_bytes_is_no_table():
    a, b = (op.DequantizeLinear(data(77, dtype="uint8", between=(0, 256)), 0.037) for _ in range(2))
    y = quantized(op.Mul(a, op.Tanh(b)), 0.0411, 12, "uint8")
    assert "table[" not in stages_of(y)
    check(y)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(
    ("scale", "window", "takes_codes"),
    [
        (0.1, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}, True),
        (0.1, {"kernel_shape": [2, 2]}, True),
        (-0.1, {"kernel_shape": [2, 2]}, False),
        (0.1, {"kernel_shape": [3, 3], "pads": [2] * 4}, False),
    ],
)
def test_a_maximum_is_taken_of_codes_where_that_is_the_same(scale, window, takes_codes, dtype):
    parameters = scale, np.array(7, dtype)
    x = op.DequantizeLinear(given(codes(1, 19, 9, 9, dtype=dtype)), *parameters)
    y = op.QuantizeLinear(op.MaxPool(x, **window), *parameters)
    assert ("float32" not in stages_of(y)) == takes_codes
    check(y)


def test_the_parts_of_a_concatenation_are_quantised_where_they_are_computed():
    x = requantized(data(1, 16, 40, 40))
    parts = [requantized(op.Conv(x, decoded(32, 16, 1, 1)), scale) for scale in (0.0231, 0.0377)]
    y = op.Conv(requantized(op.Concat(*parts, axis=1), 0.0377), decoded(8, 64, 1, 1))
    assert sum("conv" not in launch.operators for launch in launches(y)) <= 2  # At the model's two ends.
    check(y, tolerance=(0, 0.02))


def dynamic_product(x, w):
    levels, scale, zero = op.DynamicQuantizeLinear(x, outputs=3)
    return op.Mul(op.Cast(op.MatMulInteger(levels, w, zero), to=TensorProto.FLOAT), scale)


def test_readers_of_one_dynamic_tensor_share_its_preparation():
    levels, _, zero = op.DynamicQuantizeLinear(data(9, 63), outputs=3)
    products = [op.MatMulInteger(levels, codes(63, 16, dtype="uint8"), zero, np.uint8(115)) for _ in range(3)]
    stages = [stage for launch in launches(*products) for stage in launch.stages]
    assert sum(stage.startswith("row_sums") for stage in stages) == 1
    assert sum(stage.startswith("factors") for stage in stages) == 1
    check(*products)


@pytest.mark.parametrize("shape", [(300, 200), ("n", 200), ("b", "n", 200), (70_000,)])
@pytest.mark.parametrize("between", [(-3, 5), (1, 2), (-2, -1)])
def test_a_long_range_is_taken_in_parts(shape, between):
    sizes = [{"b": 1, "n": 1}, {"b": 2, "n": 170}]
    check(*op.DynamicQuantizeLinear(data(*shape, between=between), outputs=3), sizes=sizes)


@pytest.mark.parametrize("wild", [np.nan, -np.nan])
def test_a_nan_of_either_sign_reaches_a_dynamic_product(wild):
    x = np.ones((2, 8), "float32")
    x[1, 3] = wild
    graph = Graph(dynamic_product(given(x), codes(8, 4)))
    assert np.isnan(*kiln.compile(graph.model).run(graph.feeds()).values()).all()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("zero", [0, 7])
def test_quantising_rounds_and_saturates_as_the_interpreter_does(dtype, zero, target):
    x = given([*np.arange(-4, 4, 0.25), 127.5, 128.5, 255.5, 32767.5, 1e7, 3e9, np.inf, np.nan], "float32")
    parameters = 1.0, np.array(zero, dtype)
    levels = [op.QuantizeLinear(value, *parameters) for value in (x, op.Neg(x))]
    fused = op.DequantizeLinear(op.QuantizeLinear(op.Abs(x), *parameters), *parameters)
    graph = Graph(*levels, fused)
    actual = kiln.compile(graph.model, target=target).run(graph.feeds()).values()
    assert_close(actual, kiln._core.interpret(graph.model, graph.feeds()), (0, 0))


def test_attention_between_quantised_activations():
    def heads(order):
        return requantized(op.Transpose(op.Reshape(requantized(data(1, 40, 64)), [1, 40, 2, 32]), perm=order))

    scores = requantized(op.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 0.2)
    y = op.MatMul(requantized(op.Softmax(scores), 1 / 255, 0), heads([0, 2, 1, 3]))
    assert factor_types(y) == ["int8", "int8"]
    check(y, tolerance=(0, 0.15))


def test_a_recurrent_layer_multiplies_bytes_in_its_loop():
    scale, zero = np.float32([0.002]), np.int8([0])
    operands = data(5, 2, 24), codes(1, 24, 64), codes(1, 16, 64), *[None] * 5, scale, zero, scale, zero
    assert set(factor_types(microsoft.DynamicQuantizeLSTM(*operands, hidden_size=16))) == {"int8"}


BYTES = requantized(data(5, 64))
FLOAT_PRODUCTS = {
    "float weights": op.MatMul(BYTES, weights(64, 16)),
    "float activations": op.MatMul(data(5, 64), decoded(64, 16, axis=1)),
    "a scale along the sum": op.MatMul(BYTES, decoded(64, 16, axis=0)),
    "sixteen bits": op.MatMul(requantized(data(5, 64), dtype="uint16"), decoded(64, 16, axis=1)),
    "a sum that might overflow": op.MatMul(
        op.DequantizeLinear(given(np.full((2, 70_000), 255, "uint8")), 1.0),
        op.DequantizeLinear(np.full((70_000, 2), -128, "int8"), 1.0),
    ),
}


@pytest.mark.parametrize("form", FLOAT_PRODUCTS)
def test_nothing_is_quantised_that_the_file_did_not(form):
    assert factor_types(FLOAT_PRODUCTS[form]) == ["float32"]
    check(FLOAT_PRODUCTS[form], tolerance=(1e-3, 1e-5))


def widened(*shape):
    return op.Cast(rng.standard_normal(shape).astype("float16") / 24, to=TensorProto.FLOAT)


IMAGE, TOKENS = data(1, 64, 12, 12), data(7, dtype="int64", between=(-300, 300))
BLOCKS = op.DequantizeLinear(codes(256, 192, dtype=ml_dtypes.int4), weights(8, 192), axis=0, block_size=32)
SHARED = decoded(192, 192, axis=1)


def tied(table):
    return op.MatMul(op.Gather(table, TOKENS), op.Transpose(table))


def tied_in_blocks(**attributes):
    packed, scales = codes(384, 4, 16, dtype="uint8"), weights(384, 4, between=(0.01, 0.02))
    rows = microsoft.GatherBlockQuantized(op.Reshape(packed, [384, 64]), TOKENS, scales, block_size=32)
    product = microsoft.MatMulNBits(
        given(np.ones((7, 128), "float32")), packed, scales, K=128, N=384, block_size=32, **attributes
    )
    return op.Concat(rows, product, axis=1)


def tied_bytes(dtype):
    table = codes(380, 128, dtype=dtype)
    return op.MatMulInteger(op.Gather(table, TOKENS), op.Transpose(table))


NARROW_WEIGHTS = {
    "tied float32": tied(weights(380, 128)),
    "tied float16": tied(widened(380, 128)),
    "tied int8": tied(decoded(380, 128)),
    "tied bytes": tied_bytes("uint8"),
    "tied int4": tied_in_blocks(),
    "tied int4, in integers": tied_in_blocks(accuracy_level=4),
    "int8 filters": op.Conv(IMAGE, decoded(64, 64, 3, 3), pads=[1] * 4),
    "int4 filters": op.Conv(IMAGE, decoded(64, 64, 3, 3, dtype=ml_dtypes.int4), pads=[1] * 4),
    "float16 filters": op.Conv(IMAGE, widened(64, 64, 3, 3), pads=[1] * 4),
    "float16 matrix": op.MatMul(data("n", 256), widened(256, 192)),
    "int4 blocks": op.MatMul(data("n", 256), BLOCKS),
    "int4 by bytes": op.MatMul(requantized(data("n", 256)), decoded(256, 192, dtype=ml_dtypes.int4, axis=1)),
    "few filters in a group": op.Conv(requantized(data(1, 128, 9, 9)), decoded(64, 32, 5, 5), group=4),
    "one matrix for two products": op.MatMul(op.MatMul(data("n", 192), SHARED), SHARED),
    "int8 table": op.Gather(decoded(300, 128), TOKENS),
    "int4 table": op.Gather(decoded(301, 255, dtype=ml_dtypes.int4), TOKENS),
    "float16 table": op.Gather(widened(300, 128), TOKENS),
}


@pytest.mark.parametrize("machine", ["cpu", "cpu:arch=x86-64", "adreno"])
@pytest.mark.parametrize("form", NARROW_WEIGHTS)
def test_weights_stay_as_small_as_they_came(form, machine):
    graph = Graph(NARROW_WEIGHTS[form])
    model = kiln.compile(graph.model, target=machine)
    assert model.memory.weight_bytes < 1.1 * graph.model.ByteSize()
    for rows in (1, 70):
        feeds = graph.feeds(n=rows)
        assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds), (1e-4, 1e-4))


def test_a_quantised_model_s_float_filters_do_not_grow_either():
    conv = op.Conv(op.Conv(data(1, 3, 28, 28), weights(64, 3, 1, 1)), weights(64, 64, 3, 3), pads=[1] * 4)
    quantized = dynamic_product(data(9, 512), codes(512, 192))
    alone, beside = (kiln.emit(Graph(*outputs).model, "graph") for outputs in ([conv], [conv, quantized]))
    assert "winograd" in alone
    assert "winograd" not in beside
