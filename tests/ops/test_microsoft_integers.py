"""ONNX Runtime's operators on 8-bit tensors. Their integers must be exactly its own."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from calibration import OneSample
from graphs import Graph, assert_close, check, data, each, given, microsoft, onnx_runtime, op, weights
from onnxruntime import quantization

import kiln

both_types = pytest.mark.parametrize("dtype", ["uint8", "int8"])


def levels(*shape, dtype="uint8"):
    limits = np.iinfo(dtype)
    return data(*shape, dtype=dtype, between=(limits.min, limits.max + 1))


def factors(*shape, dtype="uint8"):
    """Constant levels. Without VNNI, ONNX Runtime's products with larger signed ones saturate."""
    return weights(*shape, dtype=dtype, between=(0, 256) if dtype == "uint8" else (-64, 64))


def scales(*shape):
    return weights(*shape, between=(0.001, 0.003))


def grid(scale, zero, dtype="uint8"):
    """A scale and a zero point, which is given as for uint8."""
    return scale, np.array(zero + np.iinfo(dtype).min, dtype)


def every_level(dtype):
    return np.arange(256).astype(dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", ml_dtypes.uint4, ml_dtypes.int4])
def test_quantizing_and_back(dtype):
    def there_and_back(scale, zero, **axis):
        quantized = microsoft.QuantizeLinear(x, scale, np.array(zero).astype(dtype), **axis)
        return microsoft.DequantizeLinear(quantized, scale, np.array(zero).astype(dtype), **axis)

    x = given((np.arange(-600, 600, dtype="float32") / 8).reshape(3, 2, -1))
    per_axis = there_and_back([0.25, 0.1, 1e-3], [1, 0, 7], axis=-3), there_and_back([0.25, 2.0], [1, 4])
    check(there_and_back(0.25, 3), *per_axis, tolerance=(0, 0))


def test_quantizing_without_zero_points():
    sums = data("n", dtype="int32", between=(-99999, 99999))
    outputs = microsoft.QuantizeLinear(data("n"), 0.01), microsoft.DequantizeLinear(sums, 0.01)
    check(*outputs, sizes=each(n=[0, 77]), tolerance=(0, 0))


@both_types
@pytest.mark.parametrize("name", ["QLinearAdd", "QLinearMul"])
def test_arithmetic_on_every_pair_of_levels(name, dtype):
    """Round scales give many ties and near ties. A row with a column, either way round, and two matrices."""
    row, column = given(every_level(dtype)), given(every_level(dtype)[:, None])
    full = [given(np.ascontiguousarray(x)) for x in np.meshgrid(*[every_level(dtype)] * 2)]
    outputs = [
        getattr(microsoft, name)(a, *grid(sa, 121, dtype), b, *grid(sb, 77, dtype), *grid(sc, 101, dtype))
        for (a, b) in [(row, column), (column, row), full]
        for sa, sb, sc in [(0.25, 0.25, 0.5), (0.03, 0.07, 0.02), (0.11, 0.013, 0.06)]
    ]
    graph = Graph(*outputs)
    feeds = graph.feeds()
    assert_close(kiln.compile(graph.model).run(feeds).values(), onnx_runtime(graph.model)(feeds))


@pytest.mark.parametrize("target", ["cpu", "adreno"])
def test_arithmetic_without_zero_points_and_with_scales_that_are_inputs(target):
    """ONNX Runtime wants the zero points that its schemas call optional, so it gets zeros."""
    a, b, scale = levels(2, "n", 5, dtype="int8"), levels("n", 1, dtype="int8"), given(0.03)

    def outputs(zero):
        operands = a, scale, zero, b, 0.05, zero, 0.06, zero
        return microsoft.QLinearAdd(*operands), microsoft.QLinearMul(*operands)

    with_zeros = onnx_runtime(Graph(*outputs(np.int8(0))).model)

    def oracle(*arrays):
        return with_zeros({f"x{i}": array for i, array in enumerate(arrays)})

    check(*outputs(None), sizes=each(n=[0, 1, 77]), oracle=oracle, target=target)


@both_types
def test_activations_of_every_level(dtype):
    x = given(every_level(dtype)), *grid(0.05, 131, dtype)
    check(
        microsoft.QLinearSigmoid(*x, *grid(1 / 256, 0, dtype)),
        microsoft.QLinearSigmoid(x[0], 0.02, None, 0.01, None),
        microsoft.QLinearLeakyRelu(*x, *grid(0.02, 31, dtype)),
        microsoft.QLinearLeakyRelu(*x, *grid(0.1, 99, dtype), alpha=0.3),
    )


@both_types
@pytest.mark.parametrize("opset", [12, 13])
def test_softmax(opset, dtype):
    x = levels("n", 5, 7, dtype=dtype), *grid(0.02, 131, dtype)
    check(
        microsoft.QLinearSoftmax(*x, *grid(1 / 256, 0, dtype), opset=opset),
        microsoft.QLinearSoftmax(*x, *grid(0.0093, 3, dtype), opset=opset, axis=1),
        sizes=each(n=[0, 1, 17]),
    )


def test_a_certain_softmax_saturates():
    x = given([[127, -128, -128]], "int8")
    check(microsoft.QLinearSoftmax(x, 0.5, None, *grid(1 / 256, 0, "int8"), opset=13))


@both_types
def test_concat_and_where(dtype):
    to = grid(0.04, 101, dtype)
    a, b = (levels(2, "n", 7, dtype=dtype), *grid(0.02, 131, dtype)), (levels(2, 1, 7, dtype=dtype), *to)
    check(
        microsoft.QLinearConcat(*to, *a, *b, *a, axis=-2),
        microsoft.QLinearWhere(data("n", 1, dtype="bool"), *a, *b, *to),
        sizes=each(n=[1, 17]),
    )


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 0, 0], "ceil_mode": 1},
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
        {"kernel_shape": [4, 3], "strides": [3, 2], "auto_pad": "SAME_LOWER", "count_include_pad": 1},
        {"kernel_shape": [2, 3], "strides": [1, 2], "auto_pad": "SAME_UPPER"},
    ],
)
def test_average_pool(window, channels_last):
    x = levels(2, "h", 8, 3) if channels_last else levels(2, 3, "h", 8)
    grids = *grid(0.05, 121), *grid(0.05, 101)
    y = microsoft.QLinearAveragePool(x, *grids, channels_last=channels_last, **window)
    check(y, sizes=each(h=[4, 7]))


@pytest.mark.parametrize(("shape", "kernel"), [((9,), [4]), ((4, 5, 3), [2, 3, 2]), ((2, 3), [2, 3])])
def test_average_pools_of_other_ranks_and_of_a_whole_image(shape, kernel):
    x = levels(3, 17, *shape, dtype="int8")
    check(microsoft.QLinearAveragePool(x, 0.05, np.int8(3), 0.05, np.int8(-7), kernel_shape=kernel))


@pytest.mark.parametrize(
    ("dtype", "channels_last", "target"), [("uint8", 0, "cpu"), ("int8", 1, "cpu"), ("uint8", 0, "adreno")]
)
def test_global_average_pool(dtype, channels_last, target):
    x, grids = levels(3, "a", "b", 6, dtype=dtype), (*grid(0.05, 121, dtype), *grid(0.025, 101, dtype))
    y = microsoft.QLinearGlobalAveragePool(x, *grids, channels_last=channels_last)
    check(y, sizes=each(a=[1, 17, 4], b=[1, 2, 77]), target=target)


@pytest.mark.parametrize(("a_type", "b_type"), [("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")])
def test_products_to_float(a_type, b_type):
    a, b, zero = levels(2, "n", 77, dtype=a_type), factors(77, 19, dtype=b_type), np.array(5, a_type)
    check(
        microsoft.MatMulIntegerToFloat(a, b, 0.02, 0.003),
        microsoft.MatMulIntegerToFloat(
            a, b, [0.02], scales(19), zero, factors(19, dtype=b_type), weights(19)
        ),
        sizes=each(n=[0, 1, 17]),
    )


def test_scales_for_rows_for_batches_and_in_the_wrong_order():
    a, b = levels(2, 19, 7), factors(2, 7, 19)
    check(
        microsoft.MatMulIntegerToFloat(a, b, scales(19, 1), scales(2, 1, 19), None, factors(2, 1, 19)),
        microsoft.MatMulIntegerToFloat(a, factors(7, 19), scales(19), 0.02),
    )


def test_scales_for_rows_spare_the_bias():
    """ONNX Runtime scales it too."""
    y = microsoft.MatMulIntegerToFloat(levels(5, 7), levels(7, 3), data(5, 1), 0.125, None, None, data(3))
    check(y, oracle=lambda a, b, scale, bias: [a.astype("float32") @ b * (scale / 8) + bias])


@pytest.mark.parametrize(("dtype", "target"), [("uint8", "cpu"), ("int8", "cpu"), ("uint8", "adreno")])
def test_products_that_quantise_their_input(dtype, target):
    a, b = data(2, "n", 77), factors(77, 19, dtype=dtype)
    check(
        microsoft.DynamicQuantizeMatMul(a, b, 0.003),
        microsoft.DynamicQuantizeMatMul(a, b, scales(19), factors(19, dtype=dtype), weights(19)),
        sizes=each(n=[0, 1, 17]),
        target=target,
    )


@pytest.mark.parametrize(
    ("a_type", "b_type", "transposes", "bias"),
    [
        ("uint8", "uint8", (0, 0), None),
        ("uint8", "int8", (0, 1), (19,)),
        ("int8", "int8", (1, 0), (7, 1)),
        ("uint8", "uint8", (1, 1), ()),
    ],
)
def test_gemm(a_type, b_type, transposes, bias):
    a = levels(*((33, 7) if transposes[0] else (7, 33)), dtype=a_type), *grid(0.02, 121, a_type)
    b = factors(*((19, 33) if transposes[1] else (33, 19)), dtype=b_type)
    c = None if bias is None else weights(*bias, dtype="int32", between=(-9999, 9999))
    options = {"transA": transposes[0], "transB": transposes[1]}
    per_column, to = (scales(19), factors(19, dtype=b_type)), grid(0.03, 101, a_type)
    check(
        microsoft.QGemm(*a, b, *grid(0.002, 131, b_type), c, *to, **options),
        microsoft.QGemm(*a, b, *per_column, c, *to, alpha=0.7, **options),
        microsoft.QGemm(*a, b, *per_column, c, alpha=-1.5, **options),
    )


def lstm(x, passes=1, dtype="uint8", per_unit=False, optional=(None,) * 5, **attributes):
    """With 5 hidden units. `optional` is B, sequence_lens, the two initial states and P."""
    shape = (passes, 20) if per_unit else (passes,)
    parameters = weights(*shape, between=(0.003, 0.006)), np.full(shape, 121 * (dtype == "uint8"), dtype)
    w, r = factors(passes, x.shape[2], 20, dtype=dtype), factors(passes, 5, 20, dtype=dtype)
    return microsoft.DynamicQuantizeLSTM(
        x, w, r, *optional, *parameters, *parameters, hidden_size=5, outputs=3, **attributes
    )


@pytest.mark.parametrize(
    ("dtype", "per_unit", "direction", "target"),
    [
        ("uint8", False, "forward", "cpu"),
        ("int8", True, "reverse", "cpu"),
        ("uint8", True, "forward", "adreno"),
    ],
)
def test_lstm(dtype, per_unit, direction, target):
    outputs = lstm(data("t", "n", 7), 1, dtype, per_unit, direction=direction)
    check(*outputs, sizes=each(t=[1, 6], n=[1, 3]), target=target)


def test_lstm_with_every_input():
    x = np.random.default_rng(0).standard_normal((7, 4, 3), dtype="float32")
    x[6] = 100  # No sequence reaches it, so it must not widen the range.
    optional = weights(2, 40), given([2, 6, 0, 4], "int32"), data(2, 4, 5), data(2, 4, 5), weights(2, 15)
    check(*lstm(given(x), 2, optional=optional, direction="bidirectional"))


def test_lstm_with_every_attribute():
    activations = {"activations": ["HardSigmoid", "Softsign", "Tanh"], "activation_alpha": [0.3]}
    check(*lstm(data(4, 2, 7), clip=0.8, input_forget=1, activation_beta=[0.4], **activations))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (microsoft.QLinearSigmoid(levels(3), [0.1] * 3, None, 0.1), "must have one element"),
        (microsoft.QLinearSigmoid(levels(3), 0.1, np.int8(0), 0.1), "the zero point must be uint8"),
        (microsoft.QLinearSigmoid(data(3), 0.1, None, 0.1), "must be int8 or uint8, but is float32"),
        (microsoft.QLinearConcat(*grid(0.1, 0), levels(3), 0.1, axis=0), "a scale and a zero point"),
        (microsoft.DynamicQuantizeMatMul(data(2, 3), factors(3, 4), scales(5)), "the scale"),
        (
            microsoft.QGemm(levels(2, 3), *grid(0.1, 0), factors(3, 4), *grid(0.1, 0), None, 0.1),
            "y_scale and y_zero_point must both be given",
        ),
    ],
)
def test_refusals(y, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(Graph(y).model)


def microsoft_operators(model):
    return {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}


def test_a_network_in_the_qoperator_format(tmp_path):
    def conv(x, channels):
        return op.Conv(x, weights(8, channels, 3, 3), weights(8), pads=[1] * 4)

    x = op.LeakyRelu(conv(data("n", 3, 12, 12), 3), alpha=0.1)
    x = op.Add(x, conv(x, 8))
    x = op.Concat(x, op.Mul(x, op.Sigmoid(op.GlobalAveragePool(x))), axis=1)
    x = op.Flatten(op.AveragePool(x, kernel_shape=[3, 3], strides=[3, 3]))
    graph = Graph(op.Softmax(op.Gemm(x, weights(10, 256), weights(10), transB=1)))
    feeds, path = graph.feeds(n=4), tmp_path / "quantised.onnx"

    quantization.quantize_static(
        onnx.shape_inference.infer_shapes(graph.model),
        path,
        OneSample(feeds),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    model = onnx.load(path)
    names = ["Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid", "Softmax"]
    assert microsoft_operators(model) == {"QGemm", *(f"QLinear{name}" for name in names)}
    assert_close(kiln.compile(model).run(feeds).values(), onnx_runtime(model)(feeds), (0, 0))


def test_an_lstm_quantised_by_onnx_runtime(tmp_path):
    parameters = (
        weights(2, 32, 6, between=(-0.5, 0.5)),
        weights(2, 32, 8, between=(-0.5, 0.5)),
        weights(2, 64),
    )
    graph = Graph(op.LSTM(data("t", 1, 6), *parameters, hidden_size=8, direction="bidirectional"))
    path = tmp_path / "quantised.onnx"
    quantization.quantize_dynamic(onnx.shape_inference.infer_shapes(graph.model), path, reduce_range=True)
    model, feeds = onnx.load(path), graph.feeds(t=9)
    assert microsoft_operators(model) == {"DynamicQuantizeLSTM"}
    assert_close(kiln.compile(model).run(feeds).values(), onnx_runtime(model)(feeds))
