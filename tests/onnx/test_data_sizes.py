"""Sizes that only the data decides. `check_text` also shows that no model here is specialised."""

import numpy as np
import pytest
from graphs import assert_close, check, data, each, given, op
from text_models import check_text, floats, parse

import kiln


@pytest.mark.parametrize("dtype", ["float32", "bool", "int64"])
def test_nonzero(dtype):
    x = data("a", 3, "b", dtype=dtype, between=(0, 2))
    check(op.NonZero(op.Floor(x) if dtype == "float32" else x), sizes=each(a=[2, 0, 17], b=[7, 3, 77]))


def test_nonzero_of_constants_has_a_fixed_size():
    text = """g () => (int64[1, ?] y) <int64[1] n = {1000}> {
        ones = ConstantOfShape<value = bool[1] {1}>(n)
        y = NonZero(ones)
    }"""
    assert check_text(text, []).outputs[0].shape == (1, 1000)


def test_what_follows_a_mask_has_its_size():
    text = """g (float[n, 4] x, float[n] score) => (float[?, ?] y, int64[1] kept) <float zero = {0}> {
        mask = Greater(score, zero)
        rows = Compress<axis = 0>(x, mask)
        columns = Transpose(rows)
        product = MatMul(rows, columns)
        y = Softmax(product)
        kept = Shape<end = 1>(rows)
    }"""
    check_text(text, *[(floats(n, 4), floats(n)) for n in (77, 3, 197)], (floats(2, 4), [-1, -1]))


def test_compress_with_a_short_condition_and_no_axis():
    check(op.Compress(data(3, 7), data("n", dtype="bool")), sizes=each(n=[21, 5, 0]))


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(is_sorted):
    check(*op.Unique(data("n", 3, dtype="int64"), sorted=is_sorted, outputs=4), sizes=each(n=[1, 40]))


def test_unique_slices():
    x = data(2, "n", 2, dtype="int8", between=(0, 2))
    check(*op.Unique(x, axis=1, sorted=0, outputs=4), sizes=each(n=[1, 30]))


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    boxes, scores = data(2, "n", 4, between=(0, 1)), data(2, 3, "n")
    limits = given([5]), given([0.2]), given([0.1])
    check(op.NonMaxSuppression(boxes, scores, *limits, center_point_box=centred), sizes=each(n=[1, 77]))


@pytest.mark.parametrize("most", [3, 1000])
def test_non_max_suppression_among_many_boxes_and_equal_scores(most):
    boxes = op.Concat(data(1, "n", 2, between=(0, 9)), data(1, "n", 2, between=(1, 2)), axis=2)
    scores = op.Round(op.Mul(data(1, 2, "n"), 20.0))
    limits = given([most]), given([0.3]), given([-10.0])
    check(op.NonMaxSuppression(boxes, scores, *limits, center_point_box=1), sizes=each(n=[16, 700]))


def with_count(body):
    """`k` is a list of one number, which is computed from the data `v`."""
    return f"""g (float[n, 6] x, int64[m] v) => (y)
            <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] three = {{3}}> {{
        k = ReduceMax(v)
        {body}
    }}"""


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("y = Slice(x, one, k)", [3, 0, -1, 2**63 - 1, -(2**63)]),
        ("y = Slice(x, k, three, one)", [1, 5, -5]),
        ("s = Concat<axis = 0>(k, three) y = Reshape(x, s)", [8, -1]),
        ("t = Neg(one) s = Concat<axis = 0>(k, t) y = Reshape(x, s)", [2, 0, 24]),
        ("s = Concat<axis = 0>(k, one, one) y = Expand(x, s)", [2, 1]),
        ("s = Concat<axis = 0>(k, three) y = ConstantOfShape(s)", [2, 0]),
        ("s = Concat<axis = 0>(one, k) y = Tile(x, s)", [3, 1]),
        ("s = Concat<axis = 0>(k, zero, one, k) y = Pad(x, s)", [2, -1]),
        ("y, i = TopK(x, k)", [2, 6, 1]),
        ("a = Squeeze(k) b = Cast<to = 1>(a) c = Neg(b) d = Sqrt(b) y = Range(c, b, d)", [2, 50]),
        ("a = Squeeze(k) b = Squeeze(one) c = Range(b, a, b) y = Cast<to = 1>(c)", [7, -3]),
    ],
)
def test_a_computed_size(body, counts):
    check_text(with_count(body), *[(floats(4, 6), [-(2**63), count]) for count in counts])


def test_an_element_of_a_long_input_is_data():
    check_text(with_count("e = Gather(v, zero) y = Slice(x, zero, e)"), (floats(4, 6), [2, 9, 9]))


def test_extents_that_are_known_stay_so():
    model = kiln.compile(parse(with_count("s = Concat<axis = 0>(k, three) y = ConstantOfShape(s)")))
    assert model.outputs[0].shape[1] == 3


def test_a_computed_size_is_checked():
    model = kiln.compile(parse(with_count("s = Concat<axis = 0>(k, three) [r] y = Reshape(x, s)")))
    with pytest.raises(kiln.Error, match=r"node 'r' \(Reshape\): .* differ in their number of elements"):
        model.run({"x": floats(4, 6), "v": np.array([7])})
    assert_close(model.run({"x": floats(4, 6), "v": np.array([8])}).values(), [floats(4, 6).reshape(8, 3)])


def test_a_size_from_floating_point_arithmetic_on_a_dimension():
    text = """g (float[n] x) => (float[?] y) <float share = {0.7}, int64[1] zero = {0}> {
        shape = Shape(x)
        real = Cast<to = 1>(shape)
        part = Mul(real, share)
        end = Cast<to = 7>(part)
        y = Slice(x, zero, end)
    }"""
    check_text(text, [floats(10)], [floats(77)], [floats(0)])


def test_an_axis_cannot_come_from_data():
    text = (
        "g (float[3, 2] x) => (y) { m = ReduceMax<keepdims = 0>(x)  a = Cast<to = 7>(m)  y = CumSum(x, a) }"
    )
    with pytest.raises(
        kiln.UnsupportedError, match="'a' must be known when compiling, but its value is known only"
    ):
        kiln.compile(parse(text))


@pytest.mark.parametrize("extent", [0, pytest.param("n", marks=pytest.mark.slow)])
def test_nothing_to_select_from(extent):
    x = data(extent, 3)
    boxes, scores = op.Expand(data(1, extent, 1), [1, 1, 4]), data(1, 2, extent)
    results = [op.NonZero(x), *op.Unique(x, outputs=4), op.NonMaxSuppression(boxes, scores, [3])]
    empty = [np.zeros((2, 0), "int64"), np.zeros(0, "float32"), *[np.zeros(0, "int64")] * 3]
    check(*results, sizes=each(n=[0]), oracle=lambda *_: [*empty, np.zeros((0, 3), "int64")])


def test_constants_and_special_values():
    x = given([np.nan, 1, 0.0, np.nan, -0.0, -np.inf], "float32")
    known = op.Unique(np.array([[3, 1], [0, 2], [3, 1]]), axis=0)

    def oracle(x, _):
        return [np.unique(x), np.array(np.nonzero(x)), np.array([[0, 2], [3, 1]]), np.zeros((0, 1), "int64")]

    check(op.Unique(x), op.NonZero(x), known, op.NonZero(given(2.0)), oracle=oracle)
