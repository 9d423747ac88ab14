"""A product whose weights are decoded as they are read is still a matrix product, on every target."""

import numpy as np
import pytest
from gpu_checks import ADRENO, CPU_DEVICE, CUDA, DESKTOP, NAMES, assert_near, check, rules_of, run
from graphs import Graph, data, onnx_runtime, op, weights

import kiln

DEPTH, COLUMNS, BLOCK = 96, 72, 32
MATMUL_RULES = {
    "cpu": "matmul",
    ADRENO: "register-tiles",
    CPU_DEVICE: "register-tiles",
    DESKTOP: "shared-tiles",
    CUDA: "shared-tiles",
}
machines = pytest.mark.parametrize(
    "machine",
    [
        "cpu",
        *(pytest.param(gpu, id=NAMES[gpu]) for gpu in (DESKTOP, ADRENO)),
        *(pytest.param(gpu, id=NAMES[gpu], marks=pytest.mark.slow) for gpu in (CPU_DEVICE, CUDA)),
    ],
)

rng = np.random.default_rng(0)
CODES = rng.integers(-127, 128, (DEPTH, COLUMNS), dtype="int8")
SCALES = rng.uniform(0.5, 2, (DEPTH // BLOCK, COLUMNS)).astype("float32")


def activations(rows):
    return np.random.default_rng(rows).standard_normal((rows, DEPTH), dtype="float32")


def expected(x, codes=CODES):
    return (x.astype("float64") @ (codes * SCALES.astype("float64").repeat(BLOCK, axis=0))).astype("float32")


def scaled_product(x, code, scales):
    k = kiln.reduce_axis(DEPTH)
    shape = (x.shape[0], COLUMNS)
    return kiln.compute(shape, lambda m, n: kiln.sum(x[m, k] * code(k, n) * scales[k // BLOCK, n], k), "y")


@machines
def test_a_scale_for_each_block_of_a_weight(machine):
    graph = kiln.GraphBuilder()
    x = graph.input("x", (40, DEPTH))
    codes, scales = graph.constant("codes", CODES), graph.constant("scales", SCALES)
    graph.output("y", scaled_product(x, lambda k, n: codes[k, n].astype("float32"), scales))
    model = kiln.compile(graph, target=machine)

    assert rules_of(model.launches) == {MATMUL_RULES[machine]}
    assert model.memory.weight_bytes < 2 * CODES.nbytes
    assert_near(run(model, {"x": activations(40)})["y"], expected(activations(40)))


@machines
def test_weights_that_are_inputs(machine):
    x = kiln.placeholder((40, DEPTH), name="x")
    codes = kiln.placeholder(CODES.shape, "int8", "codes")
    scales = kiln.placeholder(SCALES.shape, name="scales")
    y = scaled_product(x, lambda k, n: codes[k, n].astype("float32"), scales)
    model = kiln.build(kiln.Schedule([x, codes, scales], [y]), target=machine)

    assert rules_of(model.launches) == {MATMUL_RULES[machine]}
    feeds = {"x": activations(40), "codes": CODES, "scales": SCALES}
    assert_near(run(model, feeds)["y"], expected(feeds["x"]))


@machines
def test_two_codes_to_a_byte_and_any_number_of_rows(machine):
    nibbles = CODES.view("uint8") & 15
    graph = kiln.GraphBuilder()
    x = graph.input("x", (kiln.dim("rows"), DEPTH))
    pairs = graph.constant("pairs", nibbles[0::2] | nibbles[1::2] << 4)

    def code(k, n):
        return (pairs[k // 2, n] >> (k % 2 * 4).astype("uint8") & 15).astype("float32") - 8

    graph.output("y", scaled_product(x, code, graph.constant("scales", SCALES)))
    model = kiln.compile(graph, target=machine)

    assert MATMUL_RULES[machine] in rules_of(model.launches)
    assert model.memory.weight_bytes < CODES.nbytes
    for rows in (1, 5, 70):
        x = activations(rows)
        assert_near(run(model, {"x": x})["y"], expected(x, nibbles.astype("int8") - 8))


@machines
def test_an_onnx_weight_stays_in_integers(machine):
    zeros = rng.integers(-5, 5, SCALES.shape, dtype="int8")
    graph = Graph(
        op.MatMul(data(40, DEPTH), op.DequantizeLinear(CODES, SCALES, zeros, axis=0, block_size=BLOCK))
    )
    model = kiln.compile(graph.model, target=machine)

    assert rules_of(model.launches) == {MATMUL_RULES[machine]}
    assert model.memory.weight_bytes < 2 * CODES.nbytes
    feeds = graph.feeds()
    assert_near(*run(model, feeds).values(), *onnx_runtime(graph.model)(feeds))


@pytest.mark.parametrize(("rows", "decodes_panels"), [(2, False), (200, True)])
def test_a_cpu_decodes_a_panel_once_for_many_rows(rows, decodes_panels):
    y = op.MatMul(data(rows, DEPTH), op.DequantizeLinear(CODES, SCALES, axis=0, block_size=BLOCK))
    assert ("decode_operand(" in kiln.emit(Graph(y).model, "trace")) == decodes_panels


@pytest.mark.parametrize("scale", [2e-7, 1e-3, 1000])
@pytest.mark.parametrize("machine", ["cpu", pytest.param(CUDA, id="cuda", marks=pytest.mark.slow)])
def test_mixed_precision_takes_scales_beyond_float16(machine, scale):
    y = op.MatMul(data(40, DEPTH), op.DequantizeLinear(CODES, np.full(COLUMNS, scale, "float32")))
    check(machine, op.MatMul(y, weights(COLUMNS, 8)) if scale > 1 else y, precision="mixed")


def test_a_scale_after_two_floats_stays_where_it_is_written():
    shapes = {"a": (8, 8), "b": (8, 32), "s": (32,)}
    a, b, s = (kiln.placeholder(shape, name=name) for name, shape in shapes.items())
    k = kiln.reduce_axis(8)
    y = kiln.compute((8, 32), lambda i, j: kiln.sum(a[i, k] * b[k, j] * s[j], k), "y")
    values = {"a": 2.0**-100, "b": 2.0**100, "s": 2.0**100}
    feeds = {name: np.full(shapes[name], value, "float32") for name, value in values.items()}
    assert (kiln.build(kiln.Schedule([a, b, s], [y])).run(feeds)["y"] == 2.0**103).all()
