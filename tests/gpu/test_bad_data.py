"""Data that ONNX calls an error fails the run, on every target, and a constant fails the compile."""

import numpy as np
import pytest
from emitted import emit
from gpu_checks import everywhere
from graphs import Graph, assert_close, data, given, onnx_runtime, op, weights
from onnx import TensorProto, helper

import kiln
from kiln import ops


def rows(v):
    return op.Unsqueeze(v, [1])


def as_type(v, code):
    return op.Cast(v, to=code)


def boxes(v):
    return op.Concat(rows(as_type(v, TensorProto.FLOAT)), np.ones((2, 4), "float32"), axis=1)


def attention(v):
    return op.Attention(data(2, 1, 1, 4), data(2, 1, 5, 4), data(2, 1, 5, 4), None, None, None, v)


# A node that reads two integers, what it calls one, and their range.
CASES = {
    "Gather": (lambda v: op.Gather(weights(5, 3), v), "index", -5, 4),
    "GatherElements": (lambda v: op.GatherElements(data(5), as_type(v, TensorProto.INT32)), "index", -5, 4),
    "GatherND": (lambda v: op.GatherND(data(2, 5), rows(v), batch_dims=1), "index", -5, 4),
    "ScatterElements": (lambda v: op.ScatterElements(data(5), v, data(2)), "index", -5, 4),
    "ScatterND": (lambda v: op.ScatterND(data(5, 3), rows(v), data(2, 3), reduction="add"), "index", -5, 4),
    "TensorScatter": (lambda v: op.TensorScatter(data(2, 6, 1), data(2, 2, 1), v), "write position", 0, 4),
    "MaxUnpool": (
        lambda v: op.MaxUnpool(data(1, 1, 2), op.Reshape(v, [1, 1, 2]), kernel_shape=[2], strides=[2]),
        "index",
        0,
        3,
    ),
    "NegativeLogLikelihoodLoss": (lambda v: op.NegativeLogLikelihoodLoss(data(2, 5), v), "label", 0, 4),
    "SoftmaxCrossEntropyLoss": (lambda v: op.SoftmaxCrossEntropyLoss(data(2, 5), v), "label", 0, 4),
    "ReverseSequence": (lambda v: op.ReverseSequence(data(5, 2), v), "length", 0, 5),
    "GRU": (
        lambda v: op.GRU(
            data(5, 2, 1), weights(1, 3, 1), weights(1, 3, 1), None, as_type(v, TensorProto.INT32)
        ),
        "length",
        0,
        5,
    ),
    "RoiAlign": (lambda v: op.RoiAlign(data(3, 1, 4, 4), data(2, 4), v), "batch index", 0, 2),
    "MaxRoiPool": (
        lambda v: op.MaxRoiPool(data(3, 1, 4, 4), boxes(v), pooled_shape=[1, 1]),
        "batch index",
        0,
        2,
    ),
    "Attention": (attention, "number of keys", 0, 5),
    "RotaryEmbedding": (
        lambda v: op.RotaryEmbedding(data(2, 1, 1, 4), weights(5, 2), weights(5, 2), rows(v)),
        "position",
        0,
        4,
    ),
}


def integers(name="v"):
    return data(2, dtype="int64", between=(1, 2), name=name)


@everywhere
def test_a_value_out_of_range_fails_the_run(machine):
    graph = Graph(*(make(integers(name)) for name, (make, *_) in CASES.items()), opset=24)
    model = kiln.compile(graph.model, target=machine)
    before = list(model.run(graph.feeds()).values())
    for name, (_, what, low, high) in CASES.items():
        model.run(graph.feeds() | {name: np.array([low, high])})
        for value in (low - 1, high + 1):
            message = rf"node '\w+' \({name}\): the {what} {value} is outside the range {low} to {high}$"
            with pytest.raises(kiln.Error, match=message):
                model.run(graph.feeds() | {name: np.array([0, value])})
    assert_close(model.run(graph.feeds()).values(), before, (0, 0))


@pytest.mark.parametrize("name", CASES)
def test_a_constant_out_of_range_fails_the_compile(name):
    make, what, _, high = CASES[name]
    with pytest.raises(kiln.Error, match=f"the {what} {high + 1} is outside"):
        kiln.compile(Graph(make(np.array([0, high + 1])), opset=24).model)


@everywhere
@pytest.mark.parametrize("value", [-(2**63), 2**63 - 1])
def test_the_message_has_the_value_and_the_extent_of_this_run(machine, value):
    graph = Graph(op.Gather(data("n"), data("m", dtype="int64", name="i"), name="{} {0} %d"))
    model = kiln.compile(graph.model, target=machine)
    indices = np.zeros(1000, "int64")
    indices[777] = value
    with pytest.raises(kiln.Error) as caught:
        model.run(graph.feeds(n=7, m=1) | {"i": indices})
    assert (
        str(caught.value) == f"node '{{}} {{0}} %d' (Gather): the index {value} is outside the range -7 to 6"
    )


def test_a_constant_is_held_to_the_extent_of_each_run():
    graph = Graph(op.Gather(data("n"), np.arange(300) % 9))
    model = kiln.compile(graph.model)
    assert len(model.launches) == 1
    model.run(graph.feeds(n=9))
    with pytest.raises(kiln.Error, match="the index 8 is outside the range -8 to 7"):
        model.run(graph.feeds(n=8))


def test_an_ignored_label_may_be_anything():
    graph = Graph(op.SoftmaxCrossEntropyLoss(data(3, 5), given([1, -100, 4]), ignore_index=-100))
    feeds = graph.feeds()
    assert_close(kiln.compile(graph.model).run(feeds).values(), onnx_runtime(graph.model)(feeds))


@everywhere
def test_integer_division_by_zero(machine):
    a = data(2, dtype="int64")
    graph = Graph(op.Div(a, integers("Div")), op.Mod(a, integers("Mod")))
    model = kiln.compile(graph.model, target=machine)
    for name in ("Div", "Mod"):
        with pytest.raises(kiln.Error, match=rf"\({name}\): integer division by zero"):
            model.run(graph.feeds() | {name: np.array([3, 0])})


def test_division_by_a_constant_zero_or_by_an_empty_extent():
    with pytest.raises(kiln.Error, match="integer division by zero"):
        kiln.compile(Graph(op.Div(data(3, dtype="int32"), np.int32([-1, 0, 1]))).model)
    graph = Graph(op.Div(integers(), op.Shape(data("n"))))
    model = kiln.compile(graph.model)
    with pytest.raises(kiln.Error, match="integer division by zero"):
        model.run(graph.feeds(n=0))


def test_bad_data_is_named_before_it_decides_a_size():
    size = op.ReduceSum(op.Gather(np.array([1, 2, -50]), data(300, dtype="int64", name="i")))
    graph = Graph(op.Expand(data(1), size))
    with pytest.raises(kiln.Error, match="the index 3 is outside"):
        kiln.compile(graph.model).run(graph.feeds() | {"i": np.full(300, 3)})


def test_only_the_branch_that_runs_is_checked():
    def branch(name, node):
        return helper.make_graph([node], name, [], [helper.make_empty_tensor_value_info(name)])

    x, i, choice = data(2, name="x"), integers("i"), data(dtype="bool", name="c")
    looked_up = branch("a", helper.make_node("Gather", ["x", "i"], ["a"]))
    plain = branch("b", helper.make_node("Identity", ["x"], ["b"]))
    graph = Graph(op.Neg(x), op.Neg(i), op.If(choice, then_branch=looked_up, else_branch=plain))
    model, feeds = kiln.compile(graph.model), graph.feeds() | {"i": np.array([0, 9])}
    model.run(feeds | {"c": np.array(False)})
    with pytest.raises(kiln.Error, match="the index 9 is outside the range -2 to 1"):
        model.run(feeds | {"c": np.array(True)})


@pytest.mark.parametrize(
    "indices",
    [
        pytest.param(op.Clip(integers(), 0, 99), id="clipped"),
        pytest.param(op.Mod(integers(), 100), id="a remainder"),
        pytest.param(op.Range(0, op.Min(op.Size(data("n")), 100), 1), id="a short range"),
    ],
)
def test_a_proof_removes_the_check(indices):
    assert "fault" in emit("graph", op.Gather(weights(98, 3), indices))
    assert "fault" not in emit("graph", op.Gather(weights(100, 3), indices))


def test_a_kernel_written_by_hand_keeps_the_meaning_of_the_ir():
    x, i = kiln.placeholder((3,), "int64", name="x"), kiln.placeholder((3,), "int64", name="i")
    picked = ops.gather(x, i)
    y = kiln.compute((3,), lambda k: picked[k] + x[k] // i[k], name="y")
    result = kiln.build(kiln.Schedule([x, i], [y])).run({"x": np.array([4, 5, 6]), "i": np.array([0, 9, 1])})
    np.testing.assert_array_equal(result["y"], [4, 6, 11])
