"""Ranks that depend on a size, which each run decides."""

import numpy as np
import pytest
from graphs import Graph, check, data, each, op, weights
from text_models import check_text, floats, parse

import kiln


@pytest.mark.parametrize("device", ["cpu", "adreno"])
def test_a_squeeze_without_axes_feeds_layers_that_take_either_rank(device):
    features = op.Squeeze(op.GlobalAveragePool(data("batch", 5, 3, 3)))
    scores = op.Softmax(op.Add(op.MatMul(features, weights(5, 4)), weights(4)))
    check(scores, op.Reshape(scores, [-1]), op.Shape(scores), sizes=each(batch=[3, 1, 0]), target=device)


def test_several_extents_may_each_be_one():
    x = op.Squeeze(data("a", 2, "b"))
    restored = op.Reshape(op.Relu(x), op.Shape(x))
    check(
        restored,
        op.Size(op.Shape(x)),
        sizes=each(a=[1, 1, 3, 3], b=[1, 4, 1, 4]),
    )


def test_a_saved_model_gives_each_run_its_rank(tmp_path):
    x = data("n", name="x")
    kiln.compile(Graph(op.Gather(x, op.Squeeze(op.NonZero(op.Greater(x, 0.0))))).model).save(
        tmp_path / "a.kiln"
    )
    model = kiln.load(tmp_path / "a.kiln")
    assert model.outputs[0].shape == ("?",)
    for values, expected in [([1, -1, 2], [1, 2]), ([-1, 3], 3), ([-1], [])]:
        (result,) = model.run({"x": np.float32(values)}).values()
        assert result.tolist() == expected


def test_a_node_that_takes_one_rank_settles_it_for_all():
    x = op.Squeeze(data("batch", 3, 1, 4, name="x"))
    graph = Graph(op.Relu(op.Transpose(x, perm=[0, 2, 1])), op.Neg(x))
    model = kiln.compile(graph.model)
    assert [port.shape for port in model.outputs] == [("batch", 4, 3), ("batch", 3, 4)]
    assert [y.shape for y in model.run({"x": floats(2, 3, 1, 4)}).values()] == [(2, 4, 3), (2, 3, 4)]
    with pytest.raises(kiln.Error, match=r"\(Transpose\)"):
        model.run({"x": floats(1, 3, 1, 4)})


# As TorchScript writes x.squeeze(2), and then a cell that adds a batch axis to a vector.
SCRIPTED = """g (float[b, 3, t] x) => (y)
    <int64[1] two = {2}, int64[1] zero = {0}, int64[1] one = {1}, int64 rank = {1}> {
    shape = Shape(x)
    extent = Gather(shape, two)
    is_one = Equal(extent, one)
    squeezed = If(is_one) <then_branch = t () => (p) { p = Squeeze(x, two) },
        else_branch = e () => (q) { q = Identity(x) }>
    own_shape = Shape(squeezed)
    own_rank = Size(own_shape)
    is_vector = Equal(own_rank, rank)
    batched = If(is_vector) <then_branch = u () => (r) { r = Unsqueeze(squeezed, zero) },
                             else_branch = v () => (s) { s = Identity(squeezed) }>
    y = %s
}"""


def test_an_if_round_a_squeeze():
    check_text(SCRIPTED % "Tanh(batched)", [floats(2, 3, 1)], [floats(2, 3, 4)], [floats(1, 3, 0)])
    model = check_text(SCRIPTED % "Gemm<transB = 1>(batched, batched)", [floats(2, 3, 1)])
    assert model.outputs[0].shape == ("b", "b")
    assert "read " not in kiln.emit(parse(SCRIPTED % "Tanh(batched)"), "graph")


def test_a_loop_may_change_a_rank_once():
    check_text(
        """g (float x, float[n] step, int64 trips) => (y) {
            y = Loop(trips, "", x) <body = b (int64 i, bool c, total)
                => (bool c, next) { next = Add(total, step) }>
        }""",
        (1.0, floats(3), 0),
        (1.0, floats(3), 4),
    )


def test_a_squeeze_inside_a_loop():
    check_text(
        """g (float[n, 3] x) => (float[?] y) <int64[1] zero = {0}, float none = {0}> {
            shape = Shape(x)
            trips = Gather(shape, zero)
            y = Loop(trips, "") <body = b (int64 i, bool c) => (bool c, float total) {
                row = Gather(x, i)
                is_positive = Greater(row, none)
                found = NonZero(is_positive)
                places = Squeeze(found)
                picked = Gather(row, places)
                total = ReduceSum<keepdims = 0>(picked)
            }>
        }""",
        [floats(12, 3)],
    )


@pytest.mark.parametrize("declared", ["?, ?", "2, 3", "n, 3"])
@pytest.mark.parametrize("row", ["Identity(x)", "Compress<axis = 0>(x, keep)"])
def test_after_no_trips_rows_have_the_extents_that_the_body_declares(declared, row):
    check_text(
        f"""g (float[n, 3] x, bool[n] keep, int64 trips) => (y) {{
            y = Loop(trips, "") <body = b (int64 i, bool c)
                => (bool c, float[{declared}] row) {{ row = {row} }}>
        }}""",
        (floats(2, 3), [True, True], 0),
        (floats(2, 3), [True, True], 2),
    )


def test_sizes_from_before_a_loop_decide_the_rank_of_its_rows():
    check_text(
        """g (float[n, 3] x, int64 trips) => (y) {
            y = Loop(trips, "") <body = b (int64 i, bool c) => (bool c, row) { row = Squeeze(x) }>
        }""",
        (floats(2, 3), 2),
        (floats(1, 3), 2),
    )


def test_a_slice_of_one_element_or_none_may_be_a_bound():
    check_text(
        """g (float[n] x, int64[k] starts, int64[k] ends) => (y) <int64[1] one = {1}> {
            i = ArgMax(x) j = Add(i, one)
            start = Slice(starts, i, j) end = Slice(ends, i, j)
            y = Slice(x, start, end)
        }""",
        ([1, 5, 2], [0, 1, 1], [1, 3, 2]),
    )


def test_formulas_do_not_grow_from_one_open_rank_to_the_next():
    y = data("a", "b")
    for _ in range(4):
        y = op.Neg(op.Squeeze(y))
    assert max(map(len, kiln.emit(Graph(y).model, "graph").splitlines())) < 400
    check(y, sizes=each(a=[1, 1, 3, 3], b=[1, 4, 1, 4]))


def test_too_many_open_extents_specialise_the_model():
    graph = Graph(op.Squeeze(data(*"abcdef")))
    model = kiln.compile(graph.model)
    assert isinstance(model, kiln.SpecializingModel)
    assert [y.shape for y in model.run(graph.feeds(a=1, b=2, c=1, d=3, e=1, f=1)).values()] == [(2, 3)]
