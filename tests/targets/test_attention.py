"""A product, row reductions and a second product as one kernel, a strip of rows at a time."""

import re

import numpy as np
import pytest
from emitted import emit, rules
from graphs import check, data, each, op, weights

# With so small a cache, small matrices are worth fusing.
SMALL_CACHE = "cpu:l2=1024"


def attention(queries, keys, heads=(2, 3), depth=17, between=lambda scores: scores):
    scores = op.MatMul(data(*heads, queries, depth), data(*heads, depth, keys))
    return op.MatMul(op.Softmax(between(scores), axis=-1), data(*heads, keys, depth))


@pytest.mark.parametrize("arch", ["", ",arch=x86-64-v3", ",arch=x86-64"])
@pytest.mark.parametrize(("queries", "keys"), [(7, 17), (77, 3), (197, 77)])
def test_awkward_sizes(queries, keys, arch):
    y = attention(queries, keys)
    assert rules(y, target=SMALL_CACHE + arch) == ["attention, injective"]
    check(y, target=SMALL_CACHE + arch, threads=2)


def test_a_scale_and_a_causal_mask():
    mask = np.triu(np.full((77, 77), -np.inf, "float32"), 1)
    y = op.Relu(attention(77, 77, between=lambda scores: op.Add(op.Mul(scores, 0.25), mask)))
    assert rules(y, target=SMALL_CACHE) == ["attention, injective"]
    check(y, target=SMALL_CACHE)


def test_symbolic_lengths():
    y = attention("queries", "keys", heads=(3,))
    check(y, sizes=each(queries=[0, 1, 77, 17], keys=[3, 1, 17, 197]), target=SMALL_CACHE)


def test_the_scores_are_never_whole():
    lowered = emit("lowered", attention(512, 512, heads=(4,)), target="cpu:l2=262144")
    assert max(map(int, re.findall(r"alloc \S+ float32\[(\d+)\]", lowered))) < 512 * 512 // 2


def test_scores_that_fit_the_cache_are_left_alone():
    assert rules(attention(17, 17), target="cpu:l2=1048576") == ["matmul", "reduction", "matmul"]


def test_weights_are_not_swept_for_each_strip():
    y = op.MatMul(op.Softmax(op.MatMul(data(77, 17), weights(17, 77))), weights(77, 17))
    assert rules(y, target=SMALL_CACHE) == ["matmul", "reduction", "matmul"]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_across_rows_takes_the_other_rules(axis):
    scores = op.MatMul(data(3, 77, 17), data(3, 17, 77))
    y = op.MatMul(op.Softmax(scores, axis=axis), data(3, 77, 17))
    assert rules(y, target=SMALL_CACHE) == ["matmul, reduction"]
    check(y, target=SMALL_CACHE)
