"""Products of bytes and of bfloat16 take the GPUs' instructions, and packed weights stay packed."""

import re

import numpy as np
import opencl_names as cl
import pytest
from gpu_checks import ADRENO, CUDA, DESKTOP, check, on, rules_of, run
from graphs import Graph, data, each, microsoft, op, weights
from narrow_products import (
    check_cases,
    dequantized_product,
    integer_convolution,
    integer_matmul,
    pack,
    product_in_bfloat16,
)
from opencl_tools import run_apart, shim

import kiln

SEEDS = [range(2), pytest.param(range(2, 30), marks=pytest.mark.slow)]


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("make", [integer_matmul, integer_convolution, dequantized_product])
def test_integer_products_are_exact(make, seeds):
    check_cases(make, seeds, run, target=CUDA)


def with_dot_products(model, feeds):
    """PoCL lacks the extension, so its two functions are written out."""
    functions = " ".join(
        f"static int dot_4x8packed_{sign}s_int(uint a, uint b) {{"
        f" int4 p = convert_int4(as_{left}4(a)) * convert_int4(as_char4(b)); return p.x + p.y + p.z + p.w; }}"
        for sign, left in [("u", "uchar"), ("s", "char")]
    )
    info = {cl.EXTENSIONS: "cl_khr_integer_dot_product", cl.INTEGER_DOT_PRODUCT_CAPABILITIES: 3}
    return run_apart(model, feeds, shim(prefix=functions, info=info))


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("make", [integer_matmul, integer_convolution, dequantized_product])
def test_integer_products_are_exact_with_opencl_s_dot_product(make, seeds):
    check_cases(make, seeds, with_dot_products, target=f"{ADRENO},int8_dot=1")


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
def test_products_in_bfloat16(seeds):
    check_cases(product_in_bfloat16, seeds, run, target=CUDA, precision="bf16")


def bytes_product(dtype):
    codes = np.random.default_rng(0).integers(-128, 128, (200, 72), "int8")
    return op.MatMulInteger(data(70, 200, dtype=dtype, between=(0, 128)), codes)


@pytest.mark.parametrize(("dtype", "instruction"), [("uint8", "kiln_mma_u8("), ("int8", "kiln_mma_s8(")])
def test_bytes_of_either_sign_take_tensor_cores(dtype, instruction):
    assert instruction in kiln.emit(Graph(bytes_product(dtype)).model, "source", target=CUDA)
    assert check(CUDA, bytes_product(dtype)).launches[-1].factor_type == "int8"


@on(ADRENO, DESKTOP)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_bytes_take_opencl_s_dot_product_where_the_target_has_it(gpu, dtype):
    y, target = bytes_product(dtype), f"{gpu},int8_dot=1"
    assert "dot_4x8packed" in kiln.emit(Graph(y).model, "source", target=target)
    assert "dot_4x8packed" not in kiln.emit(Graph(y).model, "source", target=gpu)
    model = check(target, y, runner=lambda model, feeds, _: with_dot_products(model, feeds))
    with pytest.raises(kiln.Error, match="int8_dot=0"):
        run_apart(model, Graph(y).feeds())


def test_bfloat16_takes_tensor_cores_only_when_asked():
    model = Graph(op.MatMul(data(40, 64), weights(64, 32))).model
    for precision in ("fp32", "bf16"):
        source = kiln.emit(model, "source", target=CUDA, precision=precision)
        assert ("kiln_mma_bf16(" in source) == (precision == "bf16")


def packed_product(rows, depth, columns, bits=4, has_zeros=False):
    rng = np.random.default_rng(0)
    blocks = -(-depth // 32)
    codes = rng.integers(0, 1 << bits, (columns, blocks, 32), "uint8")
    scales = rng.uniform(-0.1, 0.1, (columns, blocks)).astype("float32")
    zeros = pack(rng.integers(0, 1 << bits, scales.shape, "uint8"), bits) if has_zeros else None
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    return microsoft.MatMulNBits(data(rows, depth), pack(codes, bits), scales, zeros, **sizes)


PACKINGS = pytest.mark.parametrize(
    "packing",
    [
        (320, 96, 4, True),
        *(
            pytest.param(packing, marks=pytest.mark.slow)
            for packing in [(1024, 256, 4, False), (70, 50, 4, True), (200, 72, 8, True), (256, 48, 2, False)]
        ),
    ],
    ids=str,
)


@PACKINGS
def test_codes_are_decoded_in_the_registers_of_tensor_cores(packing):
    y = packed_product(40, *packing)
    assert re.search(
        r"tensorize.*mma_\d+x\d+_kn_b", kiln.emit(Graph(y).model, "trace", target=CUDA, precision="mixed")
    )
    check(CUDA, y, precision="mixed")


@pytest.mark.parametrize("room", [8192, 16384, 32768])
def test_scales_and_zero_points_count_towards_shared_memory(room):
    scales = np.ones((768, 48), "float32")
    sizes = {"K": 768, "N": 768, "bits": 8, "block_size": 16}
    y = microsoft.MatMulNBits(data(240, 768), np.ones((768, 48, 16), "uint8"), scales, scales / 2, **sizes)
    assert "kiln_mma(" in kiln.emit(
        Graph(y).model, "source", target=f"{CUDA},shared_memory={room}", precision="mixed"
    )


@on(ADRENO, CUDA)
@PACKINGS
def test_any_number_of_rows_reads_the_same_packed_weights(gpu, packing):
    model = check(gpu, packed_product("n", *packing), sizes=each(n=[1, 3, 30]))
    assert "matvec" in rules_of(model.launches)
    depth, columns, bits, _ = packing
    assert model.memory.weight_bytes < depth * columns * (bits + 4) / 8 + 2048


@on(ADRENO, CUDA)
def test_a_vector_reads_each_byte_of_codes_once_and_sixteen_at_a_time(gpu):
    lowered = kiln.emit(Graph(packed_product(1, 1024, 1024)).model, "lowered", target=gpu)
    (codes,) = re.findall(r"(\w+): uint8\[524288\]", lowered)
    reads = re.findall(rf"{codes}\[[^]]*\]", lowered)
    assert 2 * len(reads) == lowered.count("fma(") > 0
    assert all(read.endswith(", int32(1), 16)]") for read in reads)
