"""Sequences and optionals, inside a graph and at its ports."""

import numpy as np
import pytest
from graphs import Graph, assert_close, check, data, each, given, onnx_runtime, op
from onnx import TensorProto
from text_models import check_text, floats, parse

import kiln


def i64(value):
    return np.array(value, np.int64)


def position(value):
    """One that only a run knows."""
    return given(i64(value))


@pytest.mark.parametrize("length", [7, "n"])
@pytest.mark.parametrize(("split", "keepdims"), [(None, 1), (None, 0), (i64(3), 1)])
def test_a_split_is_read_and_joined_again(length, split, keepdims):
    parts = op.SplitToSequence(data(2, length, 3), split, axis=-2, keepdims=keepdims)
    outputs = [op.SequenceLength(parts), op.SequenceAt(parts, i64(-1)), op.SequenceAt(parts, position(0))]
    outputs.append(op.ConcatFromSequence(parts, axis=1))
    if split is None:
        outputs.append(op.ConcatFromSequence(parts, axis=-1, new_axis=1))
    check(*outputs, sizes=each(n=[1, 7, 9]))


@pytest.mark.parametrize("count", [3, "k"])
def test_a_split_into_lengths_from_data(count):
    check_text(
        f"""g (float[2, n] x, int64[{count}] lengths, int64 at) => (float[?, ?] y, float[?, ?] z) {{
            parts = SplitToSequence<axis = 1>(x, lengths)
            y = SequenceAt(parts, at)
            fewer = SequenceErase(parts, at)
            z = ConcatFromSequence<axis = 1>(fewer)
        }}""",
        (floats(2, 9), [2, 3, 4], 1),
        (floats(2, 4), [3, 0, 1], -3),
    )


@pytest.mark.parametrize("where", [i64, position])
@pytest.mark.parametrize("at", [0, 1, -1])
def test_inserting_and_erasing(where, at):
    items = op.SequenceConstruct(data(2, 3), data("n", 3), data(1, 3))
    longer = op.SequenceInsert(op.SequenceInsert(items, data(4, 3), where(at)), data(2, 3))
    shorter = op.SequenceErase(op.SequenceErase(longer, where(at - 2)))
    outputs = [op.ConcatFromSequence(sequence, axis=0) for sequence in (longer, shorter)]
    check(*outputs, op.SequenceAt(shorter, where(at)), sizes=each(n=[5, 0]))


def test_elements_may_differ_in_rank():
    check_text(
        """g (float a, float[3] b, float[2, n] c, int64 at) => (y) {
            items = SequenceConstruct(a, b, c)
            item = SequenceAt(items, at)
            y = Neg(item)
        }""",
        *[(1.5, floats(3), floats(2, n), at) for n, at in [(4, 0), (4, 1), (4, 2), (0, 0), (0, 2)]],
    )


KEEP_POSITIVE = """g (float[n, 3] x) => (float[?, 3] y, int64 count, float[3, ?] stacked)
    <int64 zero = {0}, float none = {0}> {
    rows = SplitToSequence(x)
    trips = SequenceLength(rows)
    first = SequenceAt(rows, zero)
    start = SequenceConstruct(first)
    empty = SequenceEmpty()
    kept, totals = Loop(trips, "", start, empty)
        <body = b (int64 i, bool c, seq(float[1, 3]) so_far, seq(float[3]) sums)
        => (bool c, seq(float[1, 3]) more, seq(float[3]) more_sums) {
        row = SequenceAt(rows, i)
        total = ReduceSum<keepdims = 0>(row)
        is_positive = Greater(total, none)
        more = If(is_positive) <then_branch = t () => (seq(float[1, 3]) p)
            { p = SequenceInsert(so_far, row) },
                                else_branch = e () => (seq(float[1, 3]) q) { q = Identity(so_far) }>
        joined = ConcatFromSequence<axis = 0>(more)
        axes = Constant<value_ints = [0]>()
        column_sums = ReduceSum<keepdims = 0>(joined, axes)
        more_sums = SequenceInsert(sums, column_sums, zero)
    }>
    y = ConcatFromSequence<axis = 0>(kept)
    count = SequenceLength(kept)
    stacked = ConcatFromSequence<axis = 1, new_axis = 1>(totals)
}"""


@pytest.mark.parametrize("device", ["cpu", "adreno"])
def test_a_loop_appends_where_the_data_says(device):
    model = check_text(KEEP_POSITIVE, [floats(1, 3)], [floats(9, 3)], [-abs(floats(4, 3))], target=device)
    assert model.outputs[0].shape[1] == 3


def test_a_map_over_a_sequence():
    check_text(
        """g (float[n, 2] x, int64[k] lengths, float[2] shift) => (float[?, 2] y, float[?] z) {
            parts = SplitToSequence(x, lengths)
            moved, sums = SequenceMap(parts, shift)
                <body = b (float[?, 2] part, float[2] by) => (float[?, 2] p, float s) {
                p = Add(part, by)
                s = ReduceSum<keepdims = 0>(part)
            }>
            y = ConcatFromSequence<axis = 0>(moved)
            z = ConcatFromSequence<axis = 0, new_axis = 1>(sums)
        }""",
        (floats(6, 2), [1, 3, 2], floats(2)),
        (floats(2, 2), [2], floats(2)),
    )


def test_an_optional_that_a_branch_makes():
    check_text(
        """g (float[n] x, bool c) => (float[?] y) {
            maybe = If(c) <then_branch = t () => (optional(float[?]) p) { e = Exp(x) p = Optional(e) },
                           else_branch = f () => (optional(float[?]) q) { q = Optional<type = float[?]>() }>
            has = OptionalHasElement(maybe)
            y = If(has) <then_branch = u () => (float[?] r) { r = OptionalGetElement(maybe) },
                         else_branch = v () => (float[?] s) { s = Neg(x) }>
        }""",
        (floats(3), True),
        (floats(5), False),
    )


PORTS = """g (seq(float[?, 2]) items, optional(float[?, 2]) extra)
    => (seq(float[?, 2]) longer, optional(float[?, 2]) same) {
    has = OptionalHasElement(extra)
    longer = If(has) <then_branch = t () => (seq(float[?, 2]) p)
        { e = OptionalGetElement(extra) p = SequenceInsert(items, e) },
                      else_branch = f () => (seq(float[?, 2]) q) { q = Identity(items) }>
    same = Identity(extra)
}"""


def test_python_passes_lists_and_none():
    model, reference = kiln.compile(parse(PORTS)), onnx_runtime(parse(PORTS))
    for feeds in [
        {"items": [floats(1, 2), floats(3, 2)], "extra": floats(4, 2)},
        {"items": [floats(2, 2)], "extra": None},
        {"items": [floats(5)]},
    ]:
        (longer, same), (want_longer, want_same) = model.run(feeds).values(), reference(feeds)
        assert_close(longer, want_longer)
        np.testing.assert_equal(same, want_same)
    assert model.run({"items": []}) == {"longer": [], "same": None}


def test_a_saved_model_passes_padded_tensors(tmp_path):
    kiln.compile(parse(PORTS)).save(tmp_path / "a.kiln")
    model = kiln.load(tmp_path / "a.kiln")
    feeds = {
        "items": floats(1, 2, 2),
        "items.shapes": i64([[1, 2]]),
        "extra": floats(3, 2),
        "extra.present": np.True_,
    }
    results = model.run(feeds)
    assert list(results) == ["longer", "longer.shapes", "same", "same.present"]
    assert results["longer.shapes"].tolist() == [[1, 2], [3, 2]]
    assert_close([results["longer"][0, :1], results["longer"][1]], [feeds["items"][0, :1], feeds["extra"]])
    with pytest.raises(
        kiln.Error, match=r"'items.shapes' has an extent that does not fit the shape \[1, 2, 2\]"
    ):
        model.run(feeds | {"items.shapes": i64([[3, 2]])})


def uneven():
    return op.SplitToSequence(data("n", 2), i64(2))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (op.SequenceAt(uneven(), position(3)), "there is no position 3 in a sequence of 3"),
        (op.SequenceAt(op.SequenceEmpty(), i64(0)), "there is no position 0 in a sequence of 0"),
        (
            op.SequenceLength(op.SequenceInsert(uneven(), data(2), position(-4))),
            "no position -4 in a sequence of 3",
        ),
        (op.ConcatFromSequence(uneven(), axis=1), "the elements have from 1 to 2 cells along axis 0"),
        (op.ConcatFromSequence(op.SequenceInsert(uneven(), data(2)), axis=0), "the elements differ in rank"),
        (op.ConcatFromSequence(op.SequenceEmpty(), axis=0), "the sequence is empty"),
        (
            op.SequenceInsert(op.SequenceEmpty(dtype=TensorProto.INT64), data(2)),
            "a sequence of int64 cannot hold float32",
        ),
        (op.Relu(uneven()), "must be a tensor, but is a sequence"),
        (op.SequenceLength(data(2)), "must be a sequence, but is a tensor"),
        (op.OptionalGetElement(op.Optional()), "the optional is absent"),
    ],
)
def test_errors(output, message):
    graph = Graph(output)
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(graph.model).run(graph.feeds(n=5))


@pytest.mark.parametrize("length", [4, "n"])
def test_unbind_as_torchscript_exports_it(length):
    rows = op.SplitToSequence(data(length, 3), i64(1), keepdims=0)
    check(op.ConcatFromSequence(rows, axis=0, new_axis=1), sizes=each(n=[4]))


def test_a_part_may_be_far_longer_than_the_tensor():
    check(op.SequenceAt(op.SplitToSequence(data("n", 3), i64(2**39)), position(0)), sizes=each(n=[5]))


def test_an_inner_loop_reads_what_the_outer_one_has_appended():
    check_text(
        """g (float[n] x, int64 trips) => (float[?] y) {
            empty = SequenceEmpty()
            all, y = Loop(trips, "", empty, x) <body = outer (int64 i, bool c, seq(float[?]) seen, float[?] h)
                => (bool c, seq(float[?]) more, float[?] next) {
                count = SequenceLength(seen)
                next = Loop(count, "", h) <body = inner (int64 j, bool d, float[?] p)
                    => (bool d, float[?] q) {
                    item = SequenceAt(seen, j)
                    q = Add(p, item)
                }>
                more = SequenceInsert(seen, next)
            }>
        }""",
        (floats(2), 4),
        (floats(3), 0),
    )


def test_a_seeded_body_draws_afresh_for_each_element():
    text = """g (float[4] x) => (seq(float[4]) y) {
        twice = SequenceConstruct(x, x)
        y = SequenceMap(twice) <body = b (float[4] a) => (float[4] r) { r = RandomNormalLike<seed = 1.0>(a) }>
    }"""
    first, second = kiln.compile(parse(text)).run({"x": floats(4)})["y"]
    assert (first != second).all()


@pytest.mark.parametrize("options", [{"dims": {"a": (1, 4), "b": 2}}, {"shapes": {"x": [3]}}])
def test_an_optional_with_a_bounded_shape_may_be_absent(options):
    text = "g (optional(float[a]) x, seq(float[b]) unread) => (bool y) { y = OptionalHasElement(x) }"
    model = kiln.compile(parse(text), **options)
    assert [model.run({"x": x, "unread": []})["y"] for x in (None, floats(3))] == [False, True]
