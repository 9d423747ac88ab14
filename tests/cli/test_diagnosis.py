"""--value, `kiln check`, and what `kiln inspect` says of a model that cannot be compiled."""

import numpy as np
import onnx
import pytest
from command import Shell
from graphs import Graph, data, op, weights
from text_models import floats, parse

import kiln


@pytest.fixture
def shell(tmp_path):
    text = "g (float[4, 6] x, int64[2] shape) => (float y) { y = Reshape(x, shape) }"
    onnx.save(parse(text), tmp_path / "reshape.onnx")
    return Shell(tmp_path)


def test_compile_asks_for_a_value(shell):
    message = shell.error("compile", "reshape.onnx")
    assert "input 'shape'" in message
    assert "--value shape=1,2,3" in message
    np.save(shell / "shape.npy", [3, 8])
    for value in ["shape=3,-1", "shape=shape.npy"]:
        shell.output("compile", "reshape.onnx", "--value", value)
        report = shell.json("inspect", "reshape.kiln")
        assert ([port["name"] for port in report["inputs"]], report["outputs"][0]["shape"]) == (["x"], [3, 8])
    assert "already compiled" in shell.error("inspect", "reshape.kiln", "--value", "shape=2,12", status=2)
    assert "write it as" in shell.error("compile", "reshape.onnx", "--value", "shape=3,,8", status=2)


def test_run_takes_the_value_from_its_inputs(shell):
    np.savez(shell / "in.npz", x=floats(4, 6), shape=[2, 12])
    assert shell.json("run", "reshape.onnx", "-i", "in.npz")["outputs"][0]["shape"] == [2, 12]


def test_bench_works_out_an_extent_that_is_a_formula(shell):
    text = 'g (float[past] a, float[1, "2*past + 1"] b) => (float y, float z) { y = Neg(a)  z = Neg(b) }'
    onnx.save(parse(text), shell / "a.onnx")
    assert shell.json("bench", "a.onnx", "--runs", "1")["inputs"] == {"a": [128], "b": [1, 257]}


def test_check_names_the_first_node_that_departs(shell):
    """With no tolerance, the approximation of erf is a departure."""
    text = "g (float[999] x) => (float y) { a = Neg(x)  [blur] b = Erf(a)  c = Add(b, b)  y = Neg(c) }"
    onnx.save(parse(text), shell / "a.onnx")
    assert shell.json("check", "a.onnx")["agrees"]
    message = shell.error("check", "a.onnx", "--tolerance", "0")
    assert "node 'blur' (Erf) is the first to depart" in message
    assert "of its 999 elements differ" in message


def quantized_layers(count):
    def requantized(x):
        return op.DequantizeLinear(op.QuantizeLinear(x, 0.03, np.uint8(128)), 0.03, np.uint8(128))

    y = data(64, 96)
    for _ in range(count):
        w = op.DequantizeLinear(weights(96, 96, dtype="int8", between=(-127, 127)), 0.0025)
        y = op.MatMul(requantized(y), w)
    return Graph(op.Erf(y)).model


def test_check_allows_for_flipped_roundings_and_still_finds_a_fault_behind_them(shell):
    """Scales that are multiples of each other put many sums on a tie."""
    onnx.save(quantized_layers(3), shell / "a.onnx")
    feeds = {"x0": floats(64, 96)}
    np.savez(shell / "in.npz", **feeds)
    (compiled,) = kiln.compile(shell / "a.onnx").run(feeds).values()
    assert np.abs(compiled - kiln._core.interpret(quantized_layers(3), feeds)[0]).max() > 1e-3
    assert shell.json("check", "a.onnx", "--input", "in.npz")["agrees"]
    assert "is the first to depart" in shell.error("check", "a.onnx", "--input", "in.npz", "--tolerance", "0")


def test_check_is_more_lenient_where_it_cannot_follow_a_quantiser(shell):
    text = """g (float[9] x, bool c) => (float y) <float s = {0.1}> {
        y = If(c) <then_branch = t () => (float p) { q = QuantizeLinear(x, s)  p = DequantizeLinear(q, s) },
                   else_branch = f () => (float r) { r = Neg(x) }>
    }"""
    onnx.save(parse(text), shell / "a.onnx")
    onnx.save(quantized_layers(1), shell / "b.onnx")
    assert [shell.json("check", name)["tolerance"] for name in ("a.onnx", "b.onnx")] == [0.1, 1e-4]


def test_inspect_shows_what_each_kernel_multiplies_in(shell):
    onnx.save(quantized_layers(1), shell / "a.onnx")
    assert [kernel["factor_type"] for kernel in shell.json("inspect", "a.onnx")["kernels"]] == ["", "int8"]
    assert " int8 " in shell.output("inspect", "a.onnx")


def test_inspect_lists_every_unsupported_node(shell):
    text = """g (float[2] x, bool c) => (float y, float b, float e) {
        [first] a = Spindle(x)
        [second] b = Spindle(a)
        [leaky] d = Relu<leak = 0.5>(x)
        [fine] e = Neg(d)
        y = If(c) <then_branch = t () => (float p) { [inner] p = Cast<to = 8>(x) },
                   else_branch = f () => (float q) { [deep] q = Bobbin(x) }>
    }"""
    onnx.save(parse(text), shell / "a.onnx")
    lines = shell.error("inspect", "a.onnx").splitlines()[1:]
    assert sorted(line.split("'")[1] for line in lines) == ["deep", "first", "inner", "leaky", "second"]
