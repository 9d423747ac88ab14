"""Named and unnamed dimensions, and the options that fix them."""

import re

import numpy as np
import pytest
from graphs import Graph, assert_close, check, data, each, onnx_runtime, op, weights

import kiln

GRAPH = Graph(op.Add(data("batch", "seq", 3, name="a"), data("batch", 1, 3, name="b")))


def input_shapes(model, **options):
    return [port.shape for port in kiln.compile(model, **options).inputs]


def test_named_dimensions_stay_symbolic():
    assert input_shapes(GRAPH.model) == [("batch", "seq", 3), ("batch", 1, 3)]


def test_dims_fix_or_bound_them():
    model = kiln.compile(GRAPH.model, dims={"batch": 2, "seq": (1, 77)})
    assert model.inputs[0].shape == (2, "seq", 3)
    assert model.dims == {"seq": (1, 77)}


def test_a_shape_fixes_its_dimensions_in_other_inputs_too():
    assert input_shapes(GRAPH.model, shapes={"a": (2, 7, 3)}) == [(2, 7, 3), (2, 1, 3)]


def test_unnamed_dimensions_are_named_after_their_input():
    model = Graph(op.Neg(data(None, -1, "?", "x_0", name="x"))).model
    assert input_shapes(model, dims={"x_1": 7}) == [("x_0_", 7, "x_2", "x_0")]


def test_input_of_unknown_rank_needs_a_shape():
    model = Graph(op.Neg(data(3, name="x"))).model
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert input_shapes(model, shapes={"x": (3, 7)}) == [(3, 7)]
    with pytest.raises(kiln.Error, match="input 'x' has no shape in the model"):
        kiln.emit(model, "graph")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"c": (1,)}}, "there is no input 'c'; the model has 'a', 'b'"),
        ({"dims": {"length": 3}}, "there is no dimension 'length'; the model has 'batch', 'seq'"),
        ({"shapes": {"a": (2, 7)}}, "input 'a' cannot have the shape [2, 7]: the model gives it rank 3"),
        ({"shapes": {"a": (2, 7, 4)}}, "the model fixes axis 2 at 3"),
        ({"shapes": {"a": (2, 7, 3), "b": (5, 1, 3)}}, "dimension 'batch' is already 2"),
        ({"shapes": {"a": (2, 7, 3)}, "dims": {"seq": (1, 4)}}, "dimension 'seq' ranges from 1 to 4"),
    ],
)
def test_options_that_contradict_the_model(options, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.compile(GRAPH.model, **options)


@pytest.mark.parametrize(
    ("output", "sizes", "message"),
    [
        (
            op.Add(data("a"), data("b"), name="n"),
            {"a": 3, "b": 7},
            "node 'n' (Add): the shapes [3] and [7] do not",
        ),
        (op.MatMul(data(3, "k"), weights(7, 3), name="n"), {"k": 3}, "has 3 columns, but the right operand"),
        (op.Reshape(data("a"), [-1, 2], name="n"), {"a": 7}, "differ in their number of elements"),
        (op.Conv(data(1, 1, "w"), weights(1, 1, 7), name="n"), {"w": 3}, "the window spans 7 cells"),
        (op.Gather(data("a"), [0], name="n"), {"a": 0}, "axis 0 is empty"),
    ],
)
def test_what_cannot_be_proved_is_checked_before_each_run(output, sizes, message):
    graph = Graph(output)
    model = kiln.compile(graph.model)
    with pytest.raises(kiln.Error, match=re.escape(message)):
        model.run(graph.feeds(**sizes))


def cache_and_mask(total, new="length"):
    """The past and the new tokens, which a mask must cover."""
    keys = op.Concat(data(2, "past", name="cache"), data(2, new, name="tokens"), axis=1)
    return Graph(op.Add(keys, data(2, total, name="mask")))


@pytest.mark.parametrize(
    ("total", "new"), [("past + length", "length"), ("past+1", 1), ("(2*past + 2)//2", 1)]
)
def test_an_extent_may_be_a_formula(total, new):
    graph = cache_and_mask(total, new)
    model = kiln.compile(graph.model)
    assert set(model.dims) == {"past", new} - {1}
    assert input_shapes(graph.model, shapes={"cache": (2, 6), "tokens": (2, 1)})[2] == (2, 7)
    feeds = graph.feeds(past=0, length=1, **{total: 1})
    assert_close(model.run(feeds).values(), [feeds["tokens"] + feeds["mask"]])
    with pytest.raises(
        kiln.Error, match=r"input 'mask' must have the shape .* but has \[2, 5\], where .* = 7"
    ):
        model.run(graph.feeds(past=6, length=1, **{total: 5}))


def test_a_formula_that_forgets_the_new_length_is_only_a_name():
    graph = cache_and_mask("past + 1")
    feeds = graph.feeds(past=2, length=3, **{"past + 1": 5})
    assert_close(kiln.compile(graph.model).run(feeds).values(), onnx_runtime(graph.model)(feeds))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 78, 3), (2, 1, 3)], "input 'a' has seq = 78, outside the range 1..77"),
        ([(2, 7, 3), (5, 1, 3)], "inputs 'a' and 'b' disagree on batch: 2 and 5"),
    ],
)
def test_sizes_that_a_run_refuses(shapes, message):
    model = kiln.compile(GRAPH.model, dims={"seq": (1, 77)})
    with pytest.raises(kiln.Error, match=re.escape(message)):
        model.run({name: np.zeros(shape, "float32") for name, shape in zip("ab", shapes, strict=True)})


# Long sequences make attention one kernel, which is slower to compile.
@pytest.mark.parametrize("longest", [8, pytest.param(4096, marks=pytest.mark.slow)])
def test_sizes_of_zero(longest):
    x = data("batch", "seq", 8)
    heads = op.Transpose(op.Reshape(op.MatMul(x, weights(8, 8)), [0, 0, 2, 4]), perm=[0, 2, 1, 3])
    shares = op.Softmax(op.MatMul(heads, op.Transpose(heads, perm=[0, 1, 3, 2])))

    def oracle(array):
        batch, seq, _ = array.shape
        return [np.zeros((batch, 2, seq, 4), "float32"), np.zeros((batch, 1, 8), "float32")]

    check(
        op.MatMul(shares, heads),
        op.ReduceSum(x, [1]),
        sizes=each(batch=[0, 3, 0], seq=[5, 0, 0]),
        oracle=oracle,
        dims={"batch": (0, 3), "seq": (0, longest)},
    )
