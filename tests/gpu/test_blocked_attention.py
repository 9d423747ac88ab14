"""Attention as an online softmax: on tensor cores, in plain threads, and with its keys split for decoding."""

import numpy as np
import pytest
from attention_masks import attention_in_float64, hostile_rows
from gpu_checks import CUDA, DESKTOP, assert_near, check, on, rules_of, run
from graphs import Graph, assert_close, data, each, given, microsoft, op

import kiln

IN_BLOCKS = {"attention-in-blocks"}
# With one unit, strips are as tall as can be, and keys are never split.
FULL = f"{CUDA},units=1"


def attention(queries, keys, depth=16, columns=None, heads=2, dtype="float32", bias=None, after=lambda x: x):
    q, k = data(heads, queries, depth, dtype=dtype), data(heads, keys, depth, dtype=dtype)
    scores = op.Mul(op.MatMul(q, op.Transpose(k, perm=[0, 2, 1])), np.array(0.25, dtype))
    shares = after(op.Softmax(scores if bias is None else op.Add(scores, bias)))
    return op.MatMul(shares, data(heads, keys, columns or depth, dtype=dtype))


def in_float64(query, key, bias, value):
    return attention_in_float64(query, key.swapaxes(-1, -2), bias, value, scale=0.25)


def compiled(y, target, precision="fp32"):
    """The result, and the inputs that it is of."""
    graph = Graph(y)
    model = kiln.compile(graph.model, target=target, precision=precision)
    assert rules_of(model.launches) >= IN_BLOCKS
    (result,) = run(model, graph.feeds(), precision).values()
    return result, list(graph.feeds().values())


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize(
    "sizes",
    [
        (70, 300, 64, 64),
        (33, 77, 17, 40),
        *(
            pytest.param(sizes, marks=pytest.mark.slow)
            for sizes in [(2, 5, 1, 2), (16, 64, 80, 80), (65, 129, 128, 128), (20, 70, 256, 256)]
        ),
    ],
    ids=str,
)
def test_one_launch_at_any_size(sizes, precision):
    model = check(FULL, attention(*sizes), precision=precision)
    assert [set(launch.rules) for launch in model.launches] == [IN_BLOCKS]


@pytest.mark.parametrize("precision", ["fp32", pytest.param("mixed", marks=pytest.mark.slow)])
def test_without_shuffles(precision):
    assert rules_of(check(DESKTOP, attention(19, 70, heads=1), precision=precision).launches) == IN_BLOCKS


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_a_model_in_float16_takes_tensor_cores(arch):
    y = attention(40, 200, dtype="float16")
    assert "kiln_mma(" in kiln.emit(Graph(y).model, "source", target=f"cuda:arch={arch}")
    result, (q, k, v) = compiled(y, f"cuda:arch={arch}")
    expected = in_float64(q.astype("float32"), k.astype("float32"), 0, v)
    assert_near(result.astype("float32"), expected, "mixed")


def test_bfloat16_takes_tensor_cores():
    y = attention(40, 200)
    assert "kiln_mma_bf16(" in kiln.emit(Graph(y).model, "source", target=CUDA, precision="bf16")
    result, (q, k, v) = compiled(y, CUDA, "bf16")
    np.testing.assert_allclose(result, in_float64(q, k, 0, v), atol=1e-2)


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_no_scores_are_stored(arch, precision):
    y = attention(4096, 4096, 64, heads=12)
    model = kiln.compile(Graph(y).model, target=f"cuda:arch={arch}", precision=precision)
    assert (len(model.launches), model.memory.arena_bytes) == (1, 0)


@pytest.mark.parametrize("precision", [pytest.param("fp32", marks=pytest.mark.slow), "mixed"])
def test_open_lengths(precision):
    y = attention("new", "all", bias=data("new", "all"))
    model = check(CUDA, y, precision=precision, sizes=each(new=[1, 1, 3, 70, 40], all=[1, 300, 65, 70, 257]))
    assert rules_of(model.launches) == IN_BLOCKS


@on(CUDA, slow=(DESKTOP,))
@pytest.mark.parametrize(
    ("heads", "key_heads", "width"),
    [(6, 2, 64), *(pytest.param(*case, marks=pytest.mark.slow) for case in [(2, 2, 16), (16, 1, 40)])],
)
def test_decoding_splits_the_keys_and_reads_each_once(gpu, heads, key_heads, width):
    caches = [data(1, key_heads, 300, width) for _ in range(2)]
    graph = Graph(op.Attention(data(1, heads, 1, width), *caches), opset=23)
    model = kiln.compile(graph.model, target=gpu)
    blocks, _ = (launch for launch in model.launches if set(launch.rules) >= IN_BLOCKS)
    assert blocks.grid[0] in (key_heads * 5, key_heads * 10)
    q, k, v = (array.repeat(heads // array.shape[1], 1) for array in graph.feeds().values())
    expected = in_float64(q * np.float32(4 / width**0.5), k, 0, v)
    assert_near(*run(model, graph.feeds()).values(), expected)


@pytest.mark.parametrize("target", [FULL, CUDA], ids=["in turn", "apart"])
@pytest.mark.parametrize("precision", ["fp32", pytest.param("mixed", marks=pytest.mark.slow)])
def test_a_faulty_row_is_nan_and_spoils_no_other(target, precision):
    result, operands = compiled(attention(9, 300, bias=hostile_rows(9, 300)), target, precision)
    assert_near(result, in_float64(*operands), precision)


def test_faulty_rows_are_zeros_as_pytorch_exports_them():
    y = attention(
        9, 300, bias=hostile_rows(9, 300), after=lambda shares: op.Where(op.IsNaN(shares), 0.0, shares)
    )
    result, operands = compiled(y, FULL)
    assert_near(result, np.nan_to_num(in_float64(*operands)))


@pytest.mark.parametrize("size", [3e38, 1e-35])
def test_values_near_the_ends_of_the_range(size):
    scores = op.MatMul(given(np.zeros((2, 33, 8), "float32")), data(2, 8, 601))
    values = (np.random.default_rng(0).uniform(0.5, 1, (2, 601, 16)) * size).astype("float32")
    result, _ = compiled(op.MatMul(op.Softmax(scores), given(values)), CUDA)
    expected = values.astype("float64").mean(1, keepdims=True).repeat(33, 1).astype("float32")
    assert_close([result], [expected], (1e-5, 0))


def test_a_softmax_that_was_written_out():
    scores = op.MatMul(data(2, 33, 8), data(2, 8, 300))
    raised = op.Exp(op.Sub(scores, op.ReduceMax(scores, [-1])))
    y = op.MatMul(op.Div(raised, op.Add(op.ReduceSum(raised, [-1]), 0.5)), data(2, 300, 8))
    assert rules_of(check(CUDA, y).launches) == IN_BLOCKS


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_heads_are_read_where_a_projection_leaves_them(precision):
    y = microsoft.MultiHeadAttention(*(data(2, 40, 96) for _ in range(3)), num_heads=3)
    assert len(check(CUDA, y, precision=precision).launches) == 1


@on(CUDA, slow=(DESKTOP,))
@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_weights_that_are_no_softmax_are_taken_by_whole_rows(gpu, precision):
    y = attention(33, 77, after=lambda shares: op.Mul(shares, shares))
    assert rules_of(check(gpu, y, precision=precision).launches) == {"attention"}
