"""ONNX Runtime's GroupQueryAttention, whose cache is as full as its data says."""

import numpy as np
import pytest
from emitted import rules
from graphs import Graph, Input, assert_close, check, data, each, given, microsoft, onnx_runtime, op, weights
from onnx import TensorProto

import kiln

HEADS, KEY_HEADS, WIDTH = 4, 2, 16
# A first prompt, a step, several tokens at once, and then a prompt and a step in a cache with room to spare.
STEPS = each(n=[2, 2, 1, 2, 3], new=[7, 1, 3, 5, 1], past=[0, 7, 17, 9, 9], total=[7, 8, 20, 5, 6])
SINKS = given([0.5, -1.0, 2.0, 0.0])


def lengths(ragged=True):
    """seqlens_k and total_sequence_length, from a mask as exporters have it. Later sequences are shorter."""

    def draw(_, extents):
        n, total = extents
        return np.arange(total) < total - 2 * ragged * np.arange(n)[:, None]

    mask = Input(("n", "total"), np.dtype("int64"), draw, "mask")
    last = op.Sub(op.ReduceSum(mask, [1], keepdims=0), 1)
    return op.Cast(last, to=TensorProto.INT32), op.Cast(op.Gather(op.Shape(mask), 1), to=TensorProto.INT32)


def tokens(dtype="float32"):
    return [data("n", "new", heads * WIDTH, dtype=dtype) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]


def cache(dtype="float32"):
    return [data("n", KEY_HEADS, "past", WIDTH, dtype=dtype) for _ in range(2)]


def angles(pairs=WIDTH // 2, dtype="float32"):
    return [weights(40, pairs, dtype=dtype, between=(-1, 1)) for _ in range(2)]


def attend(*operands, outputs=3, **attributes):
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    return microsoft.GroupQueryAttention(*operands, outputs=outputs, **heads, **attributes)


@pytest.mark.parametrize(
    "target", ["cpu", *(pytest.param(gpu, marks=pytest.mark.slow) for gpu in ("adreno", "opencl"))]
)
def test_a_decoder_layer_as_exported(target):
    packed = data("n", "new", (HEADS + 2 * KEY_HEADS) * WIDTH)
    check(
        *attend(packed, None, None, *cache(), *lengths(), *angles(), do_rotary=1), sizes=STEPS, target=target
    )


@pytest.mark.parametrize(
    ("attributes", "ragged"),
    [
        # What a window shows to a row of padding differs among ONNX Runtime's own kernels.
        ({"local_window_size": 2, "scale": 0.4, "softcap": 1.5}, False),
        ({"causal": 0, "smooth_softmax": 1, "scale": 0.0}, True),
    ],
)
def test_attributes(attributes, ragged):
    check(*attend(*tokens(), *cache(), *lengths(ragged), **attributes), sizes=STEPS)


@pytest.mark.parametrize("step", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_bias_sinks_and_the_scores(step):
    extras = None, None, None, data(1, HEADS, "new", "total"), SINKS
    check(
        *attend(*tokens(), *cache(), *lengths(), *extras, outputs=4, qk_output=step, softcap=2.0), sizes=STEPS
    )


def test_given_positions_and_interleaved_pairs():
    positions = data("n", "new", dtype="int64", between=(0, 30))
    outputs = attend(*tokens(), *cache(), *lengths(), *angles(), positions, do_rotary=1, rotary_interleaved=1)
    check(*outputs, sizes=STEPS)


@pytest.mark.slow
def test_only_the_start_of_a_wide_head_turns():
    packed = data("n", "new", (HEADS + 2 * KEY_HEADS) * 32)
    check(*attend(packed, None, None, None, None, *lengths(), *angles(), do_rotary=1), sizes=STEPS[:1])


@pytest.mark.slow
def test_float16():
    outputs = attend(*tokens("float16"), *cache("float16"), *lengths(), *angles(dtype="float16"), do_rotary=1)
    check(*outputs, sizes=STEPS)


@pytest.mark.slow
def test_a_layer_that_only_reads_the_cache():
    nothing = data("n", 0, KEY_HEADS * WIDTH)
    outputs = attend(tokens()[0], nothing, nothing, *cache(), *lengths(ragged=False), *angles(), do_rotary=1)
    check(*outputs, sizes=each(n=[2, 1], new=[1, 3], past=[5, 9], total=[5, 7]))


@pytest.mark.slow
def test_norms_of_queries_and_keys():
    """ONNX Runtime has these only on GPUs, so it is given the norms as nodes of their own."""
    (query, key, value), rest = tokens(), [*cache(), *lengths(), *angles()]
    scales = [given(np.linspace(0.5, top, WIDTH), "float32") for top in (1, 2)]

    def norm(x, scale, epsilon):
        normalized = op.SimplifiedLayerNormalization(op.Reshape(x, [0, 0, -1, WIDTH]), scale, epsilon=epsilon)
        return op.Reshape(normalized, [0, 0, -1])

    query.name, key.name, value.name, scales[0].name, scales[1].name = "q", "k", "v", "q_scale", "k_scale"
    for number, past in enumerate(rest[:2]):
        past.name = f"past{number}"
    epsilons = {"qk_norm_epsilon": 0.1, "k_norm_epsilon": 0.3}
    fused = Graph(*attend(query, key, value, *rest, *[None] * 5, *scales, do_rotary=1, **epsilons))
    apart = Graph(*attend(norm(query, scales[0], 0.1), norm(key, scales[1], 0.3), value, *rest, do_rotary=1))
    feeds = fused.feeds(**STEPS[2])
    assert_close(kiln.compile(fused.model).run(feeds).values(), onnx_runtime(apart.model)(feeds))


def test_padded_chunks():
    counts = given([4, 8, 2], "int32"), given(9, "int32")
    y, *present = attend(
        *tokens(), *cache(), *counts, *angles(), *[None] * 7, given([2, 3, 0], "int32"), do_rotary=1
    )
    # The rows of padding are unspecified.
    is_token = np.arange(3)[:, None] < np.reshape([2, 3, 0], (3, 1, 1))
    check(op.Where(is_token, y, 0.0), *present, sizes=each(n=[3], new=[3], past=[12]))


def test_a_sliding_cache_through_a_conversation():
    bias = data(1, 1, "new", "total")
    options = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1}
    graph = Graph(*attend(*tokens(), *cache(), *lengths(), *angles(), None, bias, **options))
    model, reference = kiln.compile(graph.model), onnx_runtime(graph.model)
    total = 0
    for new in [2, 1, 1, 1, 1, 1, 7, 1, 2]:
        total += new
        feeds = graph.feeds(n=1, new=new, past=5, total=total)
        y, *present = model.run(feeds).values()
        expected, *expected_present = reference(feeds)
        resident = total if total <= 5 else 3 + (total - 6) % 3
        assert_close([y], [expected])
        assert_close([x[:, :, :resident] for x in present], [x[:, :, :resident] for x in expected_present])


def test_lengths_are_data_and_are_checked():
    counts = data(2, dtype="int32", name="last"), data(dtype="int32", name="total")
    graph = Graph(*attend(*tokens(), *cache(), *counts, *angles(), do_rotary=1))
    model, reference = kiln.compile(graph.model), onnx_runtime(graph.model)
    assert isinstance(model, kiln.Model), "it is not specialised on the lengths"

    def feeds(last, total, past=9):
        return graph.feeds(n=2, new=1, past=past) | {
            "last": np.int32(last),
            "total": np.array(total, "int32"),
        }

    for bad, message in [
        (feeds([3, -1], 4), "seqlens_k value -1 is outside the range 0 to 3"),
        (feeds([3, 2**31 - 1], 4), "seqlens_k value 2147483647 is outside the range 0 to 3"),
        (feeds([3, 10], 11), "seqlens_k value 10 is outside the range 0 to 9"),
        (feeds([3, 3], 0), "total_sequence_length is less than"),
        (feeds([3, 3], 41, past=41), "exceeds the 40 positions"),
    ]:
        with pytest.raises(kiln.Error, match=message):
            model.run(bad)
    good = feeds([3, 5], 6)
    expected = reference(good)
    # What lies in the unused rows does not matter.
    good["x3"][:, :, 5:] = good["x4"][:, :, 5:] = np.nan
    assert_close(model.run(good).values(), expected)


def test_a_quantised_cache_is_refused():
    with pytest.raises(kiln.UnsupportedError, match="quantised cache"):
        kiln.compile(Graph(*attend(*tokens(), *cache("int8"), *lengths(), k_quant_type="PER_TENSOR")).model)


@pytest.mark.parametrize("sinks", [None, SINKS])
def test_both_products_are_one_kernel(sinks):
    outputs = attend(*tokens(), *cache(), *lengths(), *angles(), None, None, sinks, do_rotary=1)
    assert any("attention" in rule for rule in rules(*outputs))
