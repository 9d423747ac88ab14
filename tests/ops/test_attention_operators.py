"""Attention and its relatives, with symbolic lengths. ONNX's own cases cover each attribute."""

import re

import numpy as np
import pytest
from graphs import Graph, check, check_by_reference, data, each, given, op, weights

import kiln


@pytest.mark.slow
def test_grouped_heads_with_a_growing_cache():
    operands = data("n", "new", 6 * 8), data("n", "new", 2 * 8), data("n", "new", 2 * 5), None
    past = data("n", 2, "past", 8), data("n", 2, "past", 5)
    options = {"q_num_heads": 6, "kv_num_heads": 2, "is_causal": 1, "softcap": 2.0, "left_window_size": 9}
    outputs = op.Attention(*operands, *past, outputs=4, qk_matmul_output_mode=3, **options)
    check_by_reference(*outputs, opset=25, sizes=each(n=[1, 2, 1], new=[17, 1, 3], past=[0, 17, 5]))


def test_a_short_mask_padded_keys_and_queries_that_see_nothing():
    query, key, value = data(3, 2, 4, 8), data(3, 2, "keys", 8), data(3, 2, "keys", 8)
    mask = data(3, 1, 4, "covered", dtype="bool")
    y = op.Attention(query, key, value, mask, None, None, given([0, 2, 5]), is_causal=1)
    check_by_reference(y, opset=24, sizes=each(keys=[5, 19], covered=[5, 7]))


def test_in_opset_23_a_mask_of_one_key_is_for_all_keys():
    query, key, value, mask = data(1, 2, 4, 8), data(1, 2, 5, 8), data(1, 2, 5, 8), data(4, 1)
    graph = Graph(op.Attention(query, key, value, mask), opset=23)
    feeds = graph.feeds()
    q, k, v, _ = feeds.values()
    # What is added to a whole row changes no weight.
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(8))
    [result] = kiln.compile(graph.model).run(feeds).values()
    np.testing.assert_allclose(result, weights / weights.sum(3, keepdims=True) @ v, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("heads", [4, 2])
def test_long_attention_is_one_kernel(heads):
    y = op.Attention(data(1, 4, 700, 16), data(1, heads, 700, 16), data(1, heads, 700, 16), is_causal=1)
    assert re.search(r"(?m)^# \w+: attention", kiln.emit(Graph(y, opset=23).model, "trace"))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    positions = data("n", "m", dtype="int64", between=(0, 50))
    options = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": 12}
    y = op.RotaryEmbedding(data("n", "m", 3 * 20), weights(50, 6), weights(50, 6), positions, **options)
    check(y, opset=23, sizes=each(n=[1, 2], m=[7, 1]))


@pytest.mark.parametrize(("query_heads", "value_heads"), [(4, 0), (2, 6)])
def test_linear_attention(query_heads, value_heads):
    heads = value_heads or 2
    operands = data("n", "m", query_heads * 3), data("n", "m", 2 * 3), data("n", "m", heads * 17)
    gates = data("n", "m", heads * 3, between=(-1, 0)), data("n", "m", heads, between=(0, 0.3))
    options = {"q_num_heads": query_heads, "kv_num_heads": 2, "v_num_heads": value_heads}
    outputs = op.LinearAttention(*operands, data("n", heads, 3, 17), *gates, outputs=3, **options)
    check_by_reference(*outputs, opset=29, sizes=each(n=[2, 1, 1], m=[7, 1, 0]))


def test_causal_convolution():
    operands = data(2, 5, "m"), weights(5, 1, 3), weights(5), data(2, 5, 4)
    outputs = op.CausalConvWithState(*operands, dilation=2, activation="silu", outputs=2)
    check_by_reference(*outputs, opset=29, sizes=each(m=[0, 1, 19]))


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_cross_entropy(reduction):
    operands = data("n", 5, "m"), data("n", "m", dtype="int64", between=(-1, 5)), weights(5, between=(1, 2))
    outputs = op.SoftmaxCrossEntropyLoss(*operands, ignore_index=-1, reduction=reduction, outputs=2)
    check(*outputs, sizes=each(n=[3, 1], m=[1, 19]))


def test_scans_of_an_axis_that_is_always_empty():
    x = data(2, 0)
    check(op.CumSum(x, 1), op.LogCumSumExp(x, axis=1), opset=29, oracle=lambda x: [x, x])


def test_log_cumsum_exp_of_extremes():
    x = given([[-np.inf, -np.inf, 1, 900, 900, np.inf, np.inf]])
    check(op.LogCumSumExp(x, axis=1), opset=29, oracle=lambda x: [np.logaddexp.accumulate(x, 1)])
