"""ONNX Runtime's operators whose weights are packed in blocks."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, check, data, each, given, microsoft, onnx_runtime, op, weights
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import kiln


def packed(*shape, make=weights):
    return make(*shape, dtype="uint8", between=(0, 256))


def nbits(a, columns=19, bits=4, block=32, zeros=None, flat=False, more=(), make=weights, **attributes):
    """With random weights. `zeros` is "packed", "float" or None, and `more` is g_idx and the bias."""
    depth = a.shape[-1]
    blocks = -(-depth // block)

    def shape(width):
        return (columns * width,) if flat else (columns, width)

    step = 2**-bits / depth**0.5
    zero_points = {
        None: None,
        "packed": packed(*shape(-(-blocks * bits // 8)), make=make),
        "float": make(*shape(blocks), dtype=a.dtype, between=(0, 2**bits)),
    }
    return microsoft.MatMulNBits(
        a,
        packed(columns, blocks, block * bits // 8, make=make),
        make(*shape(blocks), dtype=a.dtype, between=(-step, step)),
        zero_points[zeros],
        *more,
        **{"K": depth, "N": columns, "bits": bits, "block_size": block} | attributes,
    )


def bnb4(a, columns, depth, block=64, **attributes):
    count = columns * depth
    absmax = weights(-(-count // block), between=(0.1, 0.3))
    return microsoft.MatMulBnb4(
        a, packed(-(-count // 2)), absmax, K=depth, N=columns, block_size=block, **attributes
    )


@pytest.mark.parametrize(
    ("bits", "zeros"),
    [
        (2, None),
        (2, "packed"),
        (2, "float"),
        (4, None),
        (4, "packed"),
        (4, "float"),
        (8, None),
        (8, "packed"),
    ],
)
def test_widths_and_zero_points(bits, zeros):
    check(nbits(data(2, "n", 96), bits=bits, zeros=zeros), sizes=each(n=[0, 1, 17]))


@pytest.mark.parametrize(("depth", "block"), [(77, 16), (5, 32), (300, 128)])
def test_a_short_last_block_flat_scales_and_a_bias(depth, block):
    check(nbits(data(3, depth), block=block, zeros="packed", flat=True, more=(None, weights(19))))


def test_a_vector_and_a_single_column():
    check(nbits(data(64)), nbits(data(3, 64), columns=1))


def test_weights_that_are_inputs():
    check(nbits(data(5, 96), zeros="packed", make=data))


@pytest.mark.parametrize("zeros", ["packed", "float"])
def test_float16(zeros):
    check(nbits(data(5, 96, dtype="float16"), zeros=zeros, more=(None, weights(19, dtype="float16"))))


@pytest.mark.parametrize("level", range(4))
def test_a_lower_accuracy_level_does_not_round_the_input(level):
    a = data(5, 64)
    exact = onnx_runtime(Graph(nbits(a)).model)
    check(nbits(a, accuracy_level=level), oracle=lambda a: exact({"x0": a}))


@pytest.mark.parametrize("zeros", [None, "packed"])
def test_accuracy_level_4_rounds_the_input_as_onnx_runtime_does(zeros, target):
    graph = Graph(nbits(data(5, 128), zeros=zeros, accuracy_level=4))
    actual = kiln.compile(graph.model, target=target).run(graph.feeds()).values()
    assert_close(actual, onnx_runtime(graph.model)(graph.feeds()))


@pytest.mark.parametrize("zeros", [None, "float"])
def test_rows_in_any_order(zeros):
    blocks = np.random.default_rng(0).permutation(np.arange(96, dtype="int32") // 32)
    check(nbits(data(5, 96), zeros=zeros, more=(blocks,)))


def test_packed_zero_points_count_beside_g_idx():
    """ONNX Runtime ignores them there, so the oracle is the same product without g_idx."""
    a = data(5, 96)
    plain = onnx_runtime(Graph(nbits(a, zeros="packed")).model)
    in_order = np.arange(96, dtype="int32") // 32
    check(nbits(a, zeros="packed", more=(in_order,)), oracle=lambda a: plain({"x0": a}))


def test_a_block_that_does_not_exist():
    graph = Graph(nbits(data(2, 64), more=(given([0] * 63 + [1 << 30], "int32"),)))
    with pytest.raises(kiln.Error, match="the block 1073741824 is outside the range 0 to 1"):
        kiln.compile(graph.model).run(graph.feeds())


@pytest.mark.parametrize("bias", [None, weights(7)])
def test_an_empty_weight_leaves_the_bias(bias):
    a, nothing = given(np.full((3, 32), np.nan, "float32")), np.zeros((0, 1, 16), "uint8")
    check(microsoft.MatMulNBits(a, nothing, np.float32([]), None, None, bias, K=32, N=7, block_size=32))


@pytest.mark.parametrize("codebook", [0, 1])
@pytest.mark.parametrize(("columns", "depth"), [(19, 128), (7, 33)])
def test_bnb4(codebook, columns, depth):
    check(bnb4(data(2, "n", depth), columns, depth, quant_type=codebook), sizes=each(n=[1, 17]))


@pytest.mark.parametrize("codebook", [0, 1])
def test_bnb4_has_the_exact_codebooks(codebook):
    y = bnb4(given(np.eye(64, dtype="float32")), 8, 64, quant_type=codebook, training_mode=1)
    check(y, tolerance=(0, 0))


def test_bnb4_without_the_transpose():
    """ONNX Runtime's CPU kernel lacks it, but gives the weight as its product with an identity."""
    transposed = Graph(bnb4(given(np.eye(32, dtype="float32")), 6, 32, 16, quant_type=1))
    [weight] = onnx_runtime(transposed.model)(transposed.feeds())
    check(bnb4(data(5, 6), 6, 32, 16, quant_type=1, transB=0), oracle=lambda a: [a @ weight.T])


def embedding(indices, bits=4, zeros=False, dtype="float32", rows=50, width=80):
    blocks = -(-width // 32)
    return microsoft.GatherBlockQuantized(
        packed(rows, width * bits // 8),
        indices,
        weights(rows, blocks, dtype=dtype, between=(-1, 1)),
        packed(rows, -(-blocks * bits // 8)) if zeros else None,
        bits=bits,
        block_size=32,
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gathering_from_bytes(bits):
    indices = data(2, "n", dtype="int64", between=(-50, 50))
    outputs = embedding(indices, bits), embedding(indices, bits, zeros=True, dtype="float16")
    check(*outputs, sizes=each(n=[0, 1, 17]), tolerance=(0, 0))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_an_index_out_of_range_gathers_zeros(dtype):
    limits = np.iinfo(dtype)
    check(embedding(given([49, 50, -50, -51, limits.max, limits.min], dtype), zeros=True), tolerance=(0, 0))


@pytest.mark.parametrize(("dtype", "least"), [(ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)])
@pytest.mark.parametrize(
    ("gather_axis", "quantize_axis", "blocks"), [(0, -1, (19, 3, 3)), (1, 0, (2, 3, 35)), (-1, 2, (19, 3, 3))]
)
def test_gathering_from_four_bit_types(dtype, least, gather_axis, quantize_axis, blocks):
    rng = np.random.default_rng(0)
    table, zeros = (rng.integers(least, least + 16, shape).astype(dtype) for shape in [(19, 3, 35), blocks])
    extent = table.shape[gather_axis]
    operands = table, data("n", 2, dtype="int32", between=(-extent, extent)), weights(*blocks)
    options = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    check(
        microsoft.GatherBlockQuantized(*operands, **options),
        microsoft.GatherBlockQuantized(*operands, zeros, **options),
        sizes=each(n=[1, 17]),
        tolerance=(0, 0),
    )


@pytest.mark.parametrize(
    ("dtype", "block", "scales"),
    [
        (ml_dtypes.float8_e4m3fn, 0, (1, 1)),
        (ml_dtypes.float8_e5m2, 0, (9, 1)),
        (ml_dtypes.float4_e2m1fn, 16, (1, 3)),
    ],
)
def test_gathering_from_small_floats(dtype, block, scales):
    table = np.random.default_rng(0).standard_normal((9, 40)).astype(dtype)
    indices = data(7, dtype="int64", between=(-12, 12))
    check(
        microsoft.GatherBlockQuantized(table, indices, weights(*scales), block_size=block), tolerance=(0, 0)
    )


def test_bfloat16():
    """ONNX Runtime has no such kernel for a CPU, so it gets the same values as float32."""
    a, codes, scales = data(5, 64), packed(19, 2, 16), weights(19, 2, between=(-0.02, 0.02))

    def product(dtype):
        def rounded(x, to):
            return op.Cast(op.Cast(x, to=onnx.TensorProto.BFLOAT16), to=to)

        y = microsoft.MatMulNBits(rounded(a, dtype), codes, rounded(scales, dtype), K=64, N=19, block_size=32)
        return rounded(y, onnx.TensorProto.FLOAT)

    in_float32 = onnx_runtime(Graph(product(onnx.TensorProto.FLOAT)).model)
    check(product(onnx.TensorProto.BFLOAT16), oracle=lambda a: in_float32({"x0": a}), tolerance=(2**-7, 0))


STORED = {
    "nbits": nbits(data("n", 256), 192),
    "float16": nbits(data("n", 256, dtype="float16"), 192, zeros="packed"),
    "short-block": nbits(data("n", 250), 192, zeros="packed", flat=True),
    "bnb4": bnb4(data("n", 256), 192, 256, quant_type=1),
    "embedding": embedding(data("n", dtype="int64"), zeros=True, rows=192, width=256),
}


@pytest.mark.parametrize("target", ["cpu", "adreno"])
@pytest.mark.parametrize("form", STORED)
def test_weights_stay_packed(form, target):
    graph = Graph(STORED[form])
    model = kiln.compile(graph.model, target=target, precision="fp32")
    assert model.memory.weight_bytes < 0.7 * 192 * 256
    for rows in (1, 70):
        feeds = graph.feeds(n=rows)
        assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds))


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (nbits(data(2, 64), bits=3), kiln.UnsupportedError, "bits must be 2, 4 or 8, but is 3"),
        (nbits(data(2, 64), weight_prepacked=1), kiln.UnsupportedError, "weight_prepacked=0"),
        (nbits(data(2, 64), block_size=0), kiln.Error, "block_size must be a power of 2"),
        (nbits(data(2, 64), N=20), kiln.Error, r"B must have the shape \[20, 2, 16\]"),
        (nbits(data(2, 64), N=-1), kiln.Error, "N must be from 0"),
        (nbits(data(2, 64), K=60), kiln.Error, "does not fit a weight of 60 rows"),
        (nbits(data(2, 64), more=(np.zeros(63, "int32"),)), kiln.Error, "g_idx must have the shape"),
        (bnb4(data(2, 64), 4, 64, quant_type=2), kiln.Error, "quant_type must be 0"),
    ],
)
def test_refusals(y, error, message):
    with pytest.raises(error, match=message):
        kiln.compile(Graph(y).model)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_a_network_quantised_by_onnx_runtime(is_symmetric):
    x = op.Gather(weights(40, 72), data(2, "n", dtype="int64", between=(0, 40)))
    graph = Graph(op.MatMul(op.Relu(op.MatMul(x, weights(72, 48))), weights(48, 10)))
    quantizer = MatMulNBitsQuantizer(
        onnx.shape_inference.infer_shapes(graph.model),
        block_size=32,
        is_symmetric=is_symmetric,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    model, feeds = quantizer.model.model, graph.feeds(n=7)
    assert {node.op_type for node in model.graph.node} == {"GatherBlockQuantized", "MatMulNBits", "Relu"}
    assert_close(kiln.compile(model).run(feeds).values(), onnx_runtime(model)(feeds))
