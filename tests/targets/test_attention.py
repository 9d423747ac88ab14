"""A product, row reductions and a second product as one kernel, by blocks of keys or by whole rows."""

import re

import numpy as np
import pytest
from attention_masks import attention_in_float64, hostile_rows
from emitted import emit, rules
from graphs import check, check_by_reference, data, each, given, op, weights
from onnx import TensorProto

IN_BLOCKS = ["attention-in-blocks, injective"]
MASKED = ["attention-in-blocks, reduction, injective"]
# With so small a cache, small matrices take several strips.
SMALL_CACHE = "cpu:l2=1024"


def shares_of(queries, keys, heads=(2, 3), depth=17, between=lambda scores: scores):
    return op.Softmax(between(op.MatMul(data(*heads, queries, depth), data(*heads, depth, keys))), axis=-1)


def attention(
    queries, keys, heads=(2, 3), depth=17, between=lambda scores: scores, after=lambda shares: shares
):
    return op.MatMul(after(shares_of(queries, keys, heads, depth, between)), data(*heads, keys, depth))


@pytest.mark.parametrize(("queries", "keys"), [(9, 17), (77, 3), (197, 77), (33, 512), (64, 601)])
def test_awkward_sizes(queries, keys, target):
    y = attention(queries, keys, heads=(1, 2))
    assert rules(y, target=target) == IN_BLOCKS
    check(y, target=target, threads=2)


@pytest.mark.parametrize("arch", ["", ",arch=x86-64-v3", ",arch=x86-64"])
@pytest.mark.parametrize(("queries", "keys"), [(7, 17), (77, 3), (197, 77)])
def test_weights_that_are_an_output_are_taken_by_whole_rows(queries, keys, arch):
    shares = shares_of(queries, keys)
    outputs = shares, op.MatMul(shares, data(2, 3, keys, 17))
    assert rules(*outputs, target=SMALL_CACHE + arch) == ["attention, injective"]
    check(*outputs, target=SMALL_CACHE + arch, threads=2)


def test_a_scale_and_a_causal_mask_that_hides_whole_blocks():
    mask = np.triu(np.full((77, 600), -np.inf, "float32"), 1)
    y = op.Relu(attention(77, 600, heads=(2,), between=lambda scores: op.Add(op.Mul(scores, 0.25), mask)))
    assert rules(y) == MASKED
    check(y)


def test_symbolic_lengths():
    y = attention(
        "queries", "keys", heads=(2,), between=lambda scores: op.Add(scores, data("queries", "keys"))
    )
    assert MASKED[0] in rules(y)
    check(y, sizes=each(queries=[0, 1, 77, 17, 2, 32, 5], keys=[3, 300, 17, 257, 1, 512, 773]))


def test_no_keys_give_zeros():
    check(
        attention(17, "keys"), sizes=each(keys=[0]), oracle=lambda *_: [np.zeros((2, 3, 17, 17), "float32")]
    )


@pytest.mark.parametrize("keys", [30, 601])
def test_a_faulty_row_is_nan_and_spoils_no_other(keys):
    y = attention(17, keys, heads=(2,), between=lambda scores: op.Add(scores, hostile_rows(17, keys)))
    assert rules(y) == (MASKED if keys > 256 else IN_BLOCKS)
    check(y, oracle=lambda *operands: [attention_in_float64(*operands)])


def test_faulty_rows_are_zeros_as_pytorch_exports_them():
    y = attention(
        17,
        601,
        heads=(2,),
        between=lambda scores: op.Add(scores, hostile_rows(17, 601)),
        after=lambda shares: op.Where(op.IsNaN(shares), 0.0, shares),
    )
    assert rules(y) == MASKED
    check(y, oracle=lambda *operands: [np.nan_to_num(attention_in_float64(*operands))])


@pytest.mark.parametrize("keys", [30, 512, 601])
@pytest.mark.parametrize("size", [3e38, 1e-35])
def test_values_near_the_ends_of_the_range(keys, size):
    scores = op.MatMul(given(np.zeros((2, 33, 8), "float32")), data(2, 8, keys))
    values = np.random.default_rng(0).uniform(0.5, 1, (2, keys, 16)) * size
    y = op.Div(op.MatMul(op.Softmax(scores), given(values.astype("float32"))), given(np.float32([size])))
    assert rules(y) == IN_BLOCKS
    check(y)


def test_an_infinite_value_at_any_key_gives_infinity():
    values = np.where(np.eye(601), np.inf, 1).astype("float32")
    y = op.MatMul(shares_of(17, 601, heads=(1,), depth=4), given(values[None]))
    assert rules(y) == IN_BLOCKS
    check(y, oracle=lambda *_: [np.full((1, 17, 601), np.inf, "float32")])


def test_a_softmax_that_was_written_out():
    scores = op.MatMul(data(2, 33, 8), data(2, 8, 300))
    raised = op.Exp(op.Sub(scores, op.ReduceMax(scores, [-1])))
    y = op.MatMul(op.Div(raised, op.Add(op.ReduceSum(raised, [-1]), 0.5)), data(2, 300, 8))
    assert rules(y) == IN_BLOCKS
    check(y)


def test_grouped_heads_and_a_boolean_mask():
    operands = data(2, 6, "new", 16), data(2, 2, "all", 16), data(2, 2, "all", 24)
    y = op.Attention(*operands, op.Less(data("new", "all"), 1.0))
    assert any("attention-in-blocks" in used for used in rules(y, opset=23))
    check(y, opset=23, sizes=each(new=[1, 40], all=[300, 300]))


@pytest.mark.parametrize(
    "after",
    [lambda shares: op.Mul(shares, shares), lambda shares: op.Mul(shares, data(77))],
    ids=["squared", "by key"],
)
def test_weights_that_are_no_softmax_are_taken_by_whole_rows(after):
    y = attention(77, 77, after=after)
    assert rules(y) == ["attention, injective"]
    check(y)


def test_the_scores_are_never_whole():
    lowered = emit("lowered", attention(512, 8192, heads=(1,), depth=16))
    assert max(map(int, re.findall(r"alloc \S+ float32\[(\d+)\]", lowered))) <= 64 * 512


def test_one_query_does_not_take_the_rule_for_strips():
    single = rules(op.MatMul(shares_of("queries", "keys"), data(2, 3, "keys", 17)))[0]
    assert "attention" not in single


def test_a_mask_with_a_length_of_its_own():
    y = attention("new", "keys", between=lambda scores: op.Add(scores, data("new", "total")))
    assert MASKED[0] in rules(y)
    check(y, sizes=each(new=[1, 40, 9, 9], keys=[70, 300, 1, 30], total=[70, 300, 1, 1]))


def hidden_by(seen, hidden):
    return lambda scores: op.Add(scores, op.Where(seen, 0.0, np.float32(hidden)))


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("float32").min])
@pytest.mark.parametrize("band", [(-1000, 0), (-100, 0), (-3, 3), (300, 1000)])
def test_blocks_that_a_mask_hides_are_passed_over(band, hidden):
    """In the last band the late queries see no key at all."""
    distance = np.arange(700) - np.arange(450)[:, None]
    seen = given((band[0] <= distance) & (distance <= band[1]))
    y = attention(450, 700, heads=(2,), between=hidden_by(seen, hidden))
    assert re.search(r"if .*seen", emit("lowered", y))
    check(
        y, oracle=lambda q, k, seen, v: [attention_in_float64(q, k, np.where(seen, 0, np.float32(hidden)), v)]
    )


def one_query(heads, key_heads, width, mask=None, dtype="float32"):
    caches = [
        op.Cast(data("n", key_heads, "keys", width, dtype=dtype), to=TensorProto.FLOAT) for _ in range(2)
    ]
    return op.Attention(data("n", heads, 1, width), *caches, mask)


@pytest.mark.parametrize(("heads", "key_heads", "width"), [(4, 4, 16), (9, 3, 64), (10, 2, 40), (8, 2, 128)])
def test_one_query(heads, key_heads, width, target):
    y = one_query(heads, key_heads, width, op.Less(data("n", 1, 1, "keys"), 1.5))
    assert "decoding" in rules(y, opset=23, target=target)[-1]
    sizes = each(n=[1, 2, 1, 1, 3, 1], keys=[1, 63, 64, 5, 65, 1000])
    check_by_reference(y, opset=23, sizes=sizes, target=target, threads=2)


def test_one_query_of_float16_caches():
    y = one_query(6, 2, 32, dtype="float16")
    assert "decoding" in rules(y, opset=23)[-1]
    check(y, opset=23, sizes=each(n=[1, 2], keys=[200, 7]))


@pytest.mark.parametrize("keys", [70, 128])
def test_one_query_with_faulty_rows(keys):
    bias = op.Unsqueeze(hostile_rows(17, keys), [1])
    scores = op.MatMul(data(17, 1, 16), op.Transpose(data(17, keys, 16), perm=[0, 2, 1]))
    y = op.MatMul(op.Softmax(op.Add(scores, bias)), data(17, keys, 16))
    assert "decoding" in rules(y)[-1]
    check(y, oracle=lambda q, k, bias, v: [attention_in_float64(q, k.transpose(0, 2, 1), bias[:, None], v)])


def test_weights_are_not_swept_for_each_strip():
    y = op.MatMul(op.Softmax(op.MatMul(data(77, 17), weights(17, 77))), weights(77, 17))
    assert rules(y, target=SMALL_CACHE) == ["matmul", "reduction", "matmul"]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_across_rows_takes_the_other_rules(axis):
    scores = op.MatMul(data(3, 77, 17), data(3, 17, 77))
    y = op.MatMul(op.Softmax(scores, axis=axis), data(3, 77, 17))
    assert rules(y, target=SMALL_CACHE) == ["matmul, reduction"]
    check(y, target=SMALL_CACHE)


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("float32").min])
def test_one_query_passes_over_the_blocks_that_a_mask_hides(hidden):
    """Its rows see a late window, an early one, one key, all of them, and none."""
    first, end = np.array([[600, 0, 320, 0, 0], [700, 65, 321, 700, 0]])[..., None, None, None]
    seen = given((first <= np.arange(700)) & (np.arange(700) < end))
    scores = op.MatMul(data(5, 1, 1, 16), op.Transpose(data(5, 1, 700, 16), perm=[0, 1, 3, 2]))
    y = op.MatMul(op.Softmax(hidden_by(seen, hidden)(scores)), data(5, 1, 700, 16))
    assert re.search(r"if .*seen", emit("lowered", y))

    def oracle(query, keys, seen, values):
        return [
            attention_in_float64(query, keys.swapaxes(2, 3), np.where(seen, 0, np.float32(hidden)), values)
        ]

    check(y, oracle=oracle, threads=2)
