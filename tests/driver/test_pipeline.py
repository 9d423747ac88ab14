"""Whole models: shared kernels, the arena, and the same bytes each time."""

import json

import pytest
from emitted import emit, launches, rules
from graphs import Graph, check, data, each, op, weights
from opencl_tools import KILN
from pages import output_of

import kiln


def layers(count, rows=64):
    y = data(rows, 32)
    for _ in range(count):
        y = op.Tanh(op.Add(op.MatMul(y, weights(32, 32)), weights(32)))
    return y


def test_equal_kernels_compile_once():
    y = layers(6)
    kernels = [launch.kernel for launch in launches(y)]
    assert len(kernels) == 6
    assert len(set(kernels[:-1])) == 1
    assert len(rules(y)) == len(set(kernels))
    check(y)


def test_one_kernel_serves_two_symbolic_dimensions():
    outputs = [op.Softmax(data(3, name)) for name in "mn"]
    assert len(rules(*outputs)) == 1
    check(*outputs, sizes=each(m=[3, 77], n=[17, 1]))


def test_kernels_that_differ_only_in_the_range_of_a_dimension_stay_apart():
    outputs = [op.Relu(data(name)) for name in "mn"]
    check(*outputs, dims={"m": (1, 3)}, sizes=each(m=[3], n=[77]))


@pytest.mark.parametrize("constants", [(0.0, -0.0), (1.0, 1.0 + 2**-23)])
def test_kernels_that_differ_only_in_a_constant_stay_apart(constants):
    check(*(op.Div(data(7), constant) for constant in constants), tolerance=(0, 0))


def test_the_arena_is_reused(tmp_path):
    kiln.compile(Graph(layers(9)).model).save(tmp_path / "model.kiln")
    report = json.loads(output_of(KILN, "inspect", tmp_path / "model.kiln", "--json"))
    assert report["arena_bytes"] == 2 * 64 * 32 * 4


def test_the_arena_holds_when_sizes_are_not_in_their_typical_order():
    a, b = (layers(2, rows=name) for name in "mn")
    scores = op.Softmax(op.MatMul(a, op.Transpose(b)))
    check(op.Add(op.MatMul(scores, b), a), sizes=each(m=[1, 197, 3], n=[197, 1, 3]), tolerance=(1e-4, 1e-4))


def test_compiling_twice_gives_the_same_bytes(tmp_path):
    image = op.Relu(op.Conv(data(1, 3, 16, 16), weights(64, 3, 3, 3), pads=[1] * 4))
    image = op.MaxPool(op.Conv(image, weights(64, 64, 3, 3), pads=[1] * 4), kernel_shape=[2, 2])
    model = Graph(image, op.Softmax(layers(2, rows="rows"))).model
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    # One process is fresh, and the other has handed out many ids already.
    output_of(KILN, "compile", tmp_path / "model.onnx", "-o", tmp_path / "first.kiln")
    kiln.compile(Graph(layers(1)).model)
    kiln.compile(model).save(tmp_path / "second.kiln")
    assert (tmp_path / "first.kiln").read_bytes() == (tmp_path / "second.kiln").read_bytes()


def test_an_unknown_stage_lists_the_stages():
    with pytest.raises(kiln.Error, match="'llvm' is not a stage; choose from graph, ir, trace"):
        emit("llvm", layers(1))
