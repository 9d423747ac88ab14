"""Products of narrow numbers are exact with every instruction set, and use the instructions."""

import ml_dtypes
import numpy as np
import pytest
from cpus import X86_BFLOAT16_TARGETS, X86_DOT_TARGETS, runnable_among
from emitted import emit
from graphs import Graph, data, microsoft, op, weights
from narrow_products import INTEGER_CASES, check_cases, product_in_bfloat16

import kiln

VNNI = "cpu:arch=x86-64-v4,features=avx512vnni"
AMX = "cpu:arch=x86-64-v4,features=avx512vnni+avx512bf16+amx-int8+amx-bf16"
SEEDS = [range(6), pytest.param(range(6, 80), marks=pytest.mark.slow)]


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("make", INTEGER_CASES)
@pytest.mark.parametrize("machine", runnable_among(X86_DOT_TARGETS) or ["cpu"])
def test_integer_products_are_exact(machine, make, seeds):
    check_cases(make, seeds, target=machine)


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("machine", ["cpu", *runnable_among(X86_BFLOAT16_TARGETS)])
def test_products_in_bfloat16(machine, seeds):
    check_cases(product_in_bfloat16, seeds, target=machine, precision="bf16")


@pytest.mark.parametrize("machine", runnable_among(X86_DOT_TARGETS) or ["cpu"])
def test_products_that_outgrow_the_caches(machine):
    """They are swept in groups of rows. A tiny cache makes that so for small ones."""
    for make in INTEGER_CASES:
        check_cases(make, range(100, 102), target=f"{machine},l1=1024,l2=2048")


@pytest.mark.parametrize("machine", runnable_among(X86_BFLOAT16_TARGETS) or ["cpu:arch=x86-64"])
def test_only_factors_are_rounded_and_only_when_asked(machine):
    rng = np.random.default_rng(0)
    w, bias = rng.standard_normal((64, 32), "float32"), rng.standard_normal(32, "float32")
    graph = Graph(op.Add(op.MatMul(data(40, 64), w), bias))
    (x,) = graph.feeds().values()
    for precision in ("fp32", "bf16"):
        factors = ml_dtypes.bfloat16 if precision == "bf16" and "bf16" in machine else "float32"
        (y,) = kiln.compile(graph.model, target=machine, precision=precision).run(graph.feeds()).values()
        expected = x.astype(factors).astype("float64") @ w.astype(factors).astype("float64") + bias
        np.testing.assert_allclose(y, expected, atol=1e-5)


def codes(*shape, dtype="int8"):
    return weights(*shape, dtype=dtype, between=(0, 127))


def matmul(*rows, depth=64, columns=48):
    return op.MatMulInteger(data(*rows, depth, dtype="uint8"), codes(depth, columns))


def convolution(channels, *image, taps=3, batch=1, filters=40):
    x = data(batch, channels, *image, dtype="uint8")
    return op.ConvInteger(x, codes(filters, channels, taps, taps), np.uint8(3), pads=[1] * 4)


def in_blocks(rows, depth):
    operands = data(rows, depth), codes(48, depth // 32, 16, dtype="uint8"), weights(48, depth // 32)
    return microsoft.MatMulNBits(*operands, K=depth, N=48, block_size=32, accuracy_level=4)


BLOCKS = in_blocks(9, 64)
FLOATS = op.MatMul(data(40, 64), weights(64, 48))


@pytest.mark.parametrize(
    ("machine", "product", "instruction"),
    [
        ("cpu:arch=x86-64", matmul(9), "pmaddwd"),
        ("cpu:arch=x86-64-v3", matmul(9), "vpmaddwd"),
        ("cpu:arch=x86-64-v3", BLOCKS, "vpmaddubsw"),
        ("cpu:arch=x86-64-v3", in_blocks(300, 256), "vpmaddubsw"),
        ("cpu:arch=x86-64-v3,features=avxvnni", matmul(9), "{vex}\tvpdpbusd"),
        (VNNI, matmul(9, depth=77, columns=21), "vpdpbusd"),
        (VNNI, convolution(3, 9, 9), "vpdpbusd"),
        (VNNI, BLOCKS, "vpdpbusd"),
        (AMX, matmul(1), "vpdpbusd"),
        ("cpu:arch=aarch64", matmul(9), "smull"),
        ("cpu:arch=aarch64,features=dotprod", matmul(9), "sdot"),
        ("cpu:arch=aarch64,features=dotprod", BLOCKS, "sdot"),
        ("cpu:arch=x86-64-v4,features=avx512bf16", FLOATS, "vdpbf16ps"),
        ("cpu:arch=aarch64,features=bf16", FLOATS, "bfdot"),
        (AMX, FLOATS, "tdpbf16ps"),
    ],
)
def test_the_instruction_is_used(machine, product, instruction):
    assert instruction in emit("asm", product, target=machine, precision="bf16")


@pytest.mark.parametrize(
    "product",
    [
        matmul(6),
        matmul(33, depth=77, columns=21),
        matmul(2, 49, depth=96, columns=97),
        matmul("b", "m"),
        convolution(64, 7, 7),
        convolution(3, 30, 45, taps=7),
        convolution(32, "h", "w"),
        convolution(256, 14, 14, batch="n", filters=256),
        convolution(64, 20, 20, filters=8),
        matmul(40, depth=524),
    ],
)
def test_a_nest_that_is_scheduled_for_tiles_gets_them(product):
    """It would be as right without them, but a hundred times slower."""
    code = emit("asm", product, target=AMX)
    assert "tdpbusd" in code
    assert "tilezero" in code
    assert "movsbl" not in code


@pytest.mark.parametrize(("least", "most"), [(-64, 64), (-64, 65), (-128, 0), (-1, 127), (-128, 127)])
def test_bytes_are_multiplied_only_where_they_cannot_saturate(least, most):
    machine = "cpu:arch=x86-64-v2"
    w = np.tile(np.int8([least, most]), (64, 24))
    product = op.MatMulInteger(data(9, 64, dtype="uint8"), w)
    assert ("pmaddubsw" in emit("asm", product, target=machine)) == (most - least <= 128)

    graph = Graph(product)
    (name,) = graph.feeds()
    x = np.tile(np.uint8([0, 255, 128]), (64, 3)).T
    (y,) = kiln.compile(graph.model, target=machine).run({name: x}).values()
    np.testing.assert_array_equal(y, x.astype("int64") @ w)
