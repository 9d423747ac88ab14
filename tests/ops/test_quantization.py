"""Quantised operators, whose integers must be exactly ONNX Runtime's, and packed formats."""

import numpy as np
import onnx
import pytest
from calibration import OneSample
from graphs import Graph, check, check_by_reference, data, each, given, onnx_runtime, op, weights
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnxruntime import quantization

import kiln

EXACT = (0, 0)


def levels(make, *shape, dtype):
    limits = np.iinfo(dtype)
    return make(*shape, dtype=dtype, between=(limits.min, limits.max + 1))


def scales(*shape):
    return weights(*shape, between=(0.01, 0.03))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_halves_round_to_even_and_extremes_saturate(dtype):
    halves = (np.arange(-600, 600) * np.float32(0.05)).astype("float32")
    x = given(np.concatenate([halves, np.float32([1e9, -1e9, np.inf, -np.inf])]))
    quantized = op.QuantizeLinear(x, 0.1, np.array(3, dtype))
    check(quantized, op.DequantizeLinear(quantized, 0.1, np.array(3, dtype)), tolerance=EXACT)


@pytest.mark.parametrize(("shape", "block"), [((19,), 0), ((3, 5, 2), 4)])
def test_scales_for_each_slice_or_block(shape, block):
    parameters = scales(*shape), weights(*shape, dtype="int8", between=(-9, 9))
    quantized = op.QuantizeLinear(data(3, 19, 2), *parameters, axis=-2, block_size=block)
    check(quantized, op.DequantizeLinear(quantized, *parameters, block_size=block), tolerance=EXACT)


@pytest.mark.parametrize("between", [(-1, 3), (1, 2), (-2, -1), (0, 0)])
def test_dynamic_quantization(between):
    outputs = op.DynamicQuantizeLinear(data("n", 7, between=between), outputs=3)
    check(*outputs, sizes=each(n=[1, 77]), tolerance=EXACT)


def test_matrix_products():
    a, b = levels(data, 2, "n", 77, dtype="uint8"), levels(weights, 77, 19, dtype="uint8")
    a_zero, b_zero = np.uint8(120), levels(weights, 19, dtype="uint8")
    requantized = op.QLinearMatMul(a, 0.02, a_zero, b, scales(19), b_zero, 0.7, np.uint8(127))
    check(op.MatMulInteger(a, b, a_zero, b_zero), requantized, sizes=each(n=[1, 17]))


def test_a_zero_point_for_each_row():
    a, b, zero = (levels(data, *shape, dtype="int8") for shape in [(3, 3), (3, 5), (3,)])
    check(op.MatMulInteger(a, b, zero), oracle=lambda a, b, zero: [(a.astype("int32") - zero[:, None]) @ b])


@pytest.mark.parametrize("group", [1, 2, 8])
def test_convolutions_pad_with_the_zero_point(group):
    x, w = levels(data, 1, 8, "h", 9, dtype="uint8"), levels(weights, 8, 8 // group, 3, 3, dtype="uint8")
    zeros = np.uint8(131), np.uint8(120)
    options = {"group": group, "pads": [1, 1, 2, 0], "strides": [1, 2]}
    bias = weights(8, dtype="int32", between=(-999, 999))
    requantized = op.QLinearConv(
        x, 0.02, zeros[0], w, scales(8), zeros[1], 0.5, np.uint8(99), bias, **options
    )
    check(op.ConvInteger(x, w, *zeros, **options), requantized, sizes=each(h=[1, 7]))


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_a_network_quantised_by_onnx_runtime(form, tmp_path):
    x = op.Relu(op.Conv(data("n", 3, 12, 12), weights(16, 3, 3, 3), weights(16), pads=[1] * 4))
    x = op.MaxPool(op.Conv(x, weights(8, 16, 3, 3)), kernel_shape=[2, 2], strides=[2, 2])
    graph = Graph(op.MatMul(op.Flatten(x), weights(200, 10)))
    model, path = onnx.shape_inference.infer_shapes(graph.model), tmp_path / "quantised.onnx"
    feeds = graph.feeds(n=4)

    # Without VNNI, ONNX Runtime's products of signed weights saturate.
    options = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, **options)
    else:
        options |= {"quant_format": quantization.QuantFormat[form], "activation_type": options["weight_type"]}
        quantization.quantize_static(model, path, OneSample(feeds), per_channel=True, **options)

    # The quantiser gives QLinearConv signed weights all the same, so ONNX's own evaluator judges that form.
    if form == "QOperator":
        [expected] = onnx.reference.ReferenceEvaluator(onnx.load(path)).run(None, feeds)
    else:
        [expected] = onnx_runtime(onnx.load(path))(feeds)
    [actual] = kiln.compile(path).run(feeds).values()
    # Between the quantisers of the first two forms are float sums, whose rounding can tip a level.
    np.testing.assert_allclose(actual, expected, atol=0 if form == "QOperator" else np.ptp(expected) / 200)


@pytest.mark.parametrize(
    ("radix", "group", "word"), [(8, 1, "UINT8"), (3, 5, "UINT32"), (3, 39, "UINT8"), (5, 27, "UINT32")]
)
def test_packing(radix, group, word):
    codes = data("n", 3, dtype="uint8", between=(0, radix))
    options = {"axis": 0, "radix": radix, "group_size": group}
    words = op.Pack(codes, output_type=getattr(onnx.TensorProto, word), **options)
    unpacked = op.Unpack(words, op.Gather(op.Shape(codes), 0), **options)
    check_by_reference(words, unpacked, opset=29, sizes=each(n=[0, 1, 197]))


CODEBOOK_FORMATS = [name for name in GGUF_FORMATS if name[5:8] in ("iq1", "iq2", "iq3")]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", sorted(set(GGUF_FORMATS) - set(CODEBOOK_FORMATS)))
def test_gguf_formats(name):
    values, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = 4096 // values
    y = op.DequantizePacked(levels(data, blocks * size, dtype="uint8"), format=name, shape=[blocks, values])
    check_by_reference(y, opset=29, tolerance=EXACT)


def test_gguf_formats_with_codebooks_are_refused():
    y = op.DequantizePacked(data(66, dtype="uint8"), format="gguf:iq2_xxs", shape=[256])
    with pytest.raises(kiln.UnsupportedError, match="iq2_xxs"):
        kiln.compile(Graph(y, opset=29).model)
