"""ONNX Runtime's MultiHeadAttention, Attention, QAttention and RotaryEmbedding."""

import numpy as np
import pytest
from emitted import rules
from graphs import Graph, assert_close, check, data, each, given, microsoft, onnx_runtime, op, weights

import kiln

SIZES = each(n=[2, 1], new=[7, 1], past=[0, 17], total=[7, 18])
# Scores that are all lowered by 10000 keep only three decimals.
WHOLLY_MASKED = (2e-3, 2e-3)


def mask(*shape, between=(0, 2)):
    return data(*shape, dtype="int32", between=between)


def operands(dtype="float32", keys="new"):
    return (
        data("n", "new", 24, dtype=dtype),
        data("n", keys, 24, dtype=dtype),
        data("n", keys, 24, dtype=dtype),
    )


def past(dtype="float32"):
    return data("n", 3, "past", 8, dtype=dtype), data("n", 3, "past", 8, dtype=dtype)


@pytest.mark.parametrize("target", ["cpu", pytest.param("adreno", marks=pytest.mark.slow)])
def test_a_decoder_with_every_addend(target):
    addends = weights(72), mask("n", "total"), data(1, 3, "new", "total")
    options = {"num_heads": 3, "unidirectional": 1, "scale": 0.5, "mask_filter_value": -3.0}
    check(
        *microsoft.MultiHeadAttention(*operands(), *addends, *past(), outputs=3, **options),
        sizes=SIZES,
        target=target,
    )


def test_cross_attention_with_wider_values_and_the_scores():
    query, key, value = data("n", "new", 24), data("n", "total", 24), data("n", "total", 15)
    graph = Graph(
        *microsoft.MultiHeadAttention(
            query,
            key,
            value,
            weights(63),
            mask("n", "new", "total"),
            num_heads=3,
            unidirectional=1,
            mask_filter_value=-5.0,
            outputs=4,
        )
    )
    graph.model.graph.output[3].type.tensor_type.elem_type = 1
    model = kiln.compile(graph.model)
    for size in SIZES:
        feeds = graph.feeds(**size)
        assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds))
    with pytest.raises(kiln.Error, match=r"unidirectional attention of .* queries cannot take"):
        model.run(graph.feeds(n=1, new=2, total=5))


def test_keys_that_are_by_head_get_no_bias():
    y = microsoft.MultiHeadAttention(data("n", "new", 24), *past(), weights(72), num_heads=3)
    check(y, sizes=each(n=[2], new=[3], past=[17]))


@pytest.mark.parametrize("parts", [2, 3])
def test_packed_operands(parts):
    """ONNX Runtime has these only on GPUs, so it is given the parts."""
    query, packed = data(2, 5, 24, name="query"), data(2, 5, 3, parts, 8, name="packed")
    apart = [op.Reshape(op.Gather(packed, i, axis=3), [2, 5, 24]) for i in range(parts)]
    before = [query] if parts == 2 else []
    graph = Graph(microsoft.MultiHeadAttention(*before, packed, num_heads=3))
    reference = onnx_runtime(Graph(microsoft.MultiHeadAttention(*before, *apart, num_heads=3)).model)
    assert_close(kiln.compile(graph.model).run(graph.feeds()).values(), reference(graph.feeds()))


@pytest.mark.parametrize("beams", [pytest.param(None, marks=pytest.mark.slow), mask(2, 2, 9)])
def test_a_past_with_room_to_spare(beams):
    filled = data(1, dtype="int32", name="filled")
    graph = Graph(
        *microsoft.MultiHeadAttention(
            *operands(), None, None, None, *past(), filled, beams, num_heads=3, outputs=3
        )
    )
    model, feeds = kiln.compile(graph.model), graph.feeds(n=4, new=1, past=9)
    assert isinstance(model, kiln.Model), "it is not specialised on the length"
    for count in (1, 8):
        feeds["filled"][0] = count
        assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds))
    with pytest.raises(kiln.Error, match="leaves no room"):
        model.run(feeds | {"filled": np.int32([9])})
    with pytest.raises(kiln.Error, match="the past_sequence_length value -1 is outside"):
        model.run(feeds | {"filled": np.int32([-1])})


@pytest.mark.slow
def test_float16():
    outputs = microsoft.MultiHeadAttention(
        *operands("float16"), None, mask("n", between=(1, 8)), None, *past("float16"), num_heads=3, outputs=3
    )
    check(*outputs, sizes=SIZES)


def projection(columns=72):
    return data("n", "new", 10), weights(10, columns), weights(columns, between=(-1, 1))


@pytest.mark.parametrize("target", ["cpu", pytest.param("opencl", marks=pytest.mark.slow)])
def test_attention_with_each_list_of_lengths(target):
    y = microsoft.Attention(*projection(), mask("count", between=(0, 9)), num_heads=3)
    check(y, sizes=each(n=[3, 3, 3], new=[7, 7, 7], count=[3, 6, 11]), tolerance=WHOLLY_MASKED, target=target)


def test_a_negative_length_is_an_error():
    graph = Graph(
        microsoft.Attention(data(2, 3, 10), *projection()[1:], given([2, -1], "int32"), num_heads=3)
    )
    with pytest.raises(kiln.Error, match="the mask's length -1 is outside the range"):
        kiln.compile(graph.model).run(graph.feeds())


def test_a_wholly_masked_sequence_attends_as_if_it_were_not():
    x = data(2, 3, 10), *projection()[1:]
    check(
        microsoft.Attention(*x, given([[0, 0, 0], [0, 2, 1]], "int32"), num_heads=3), tolerance=WHOLLY_MASKED
    )
    check(microsoft.Attention(*x, given([[0], [1]], "int32"), num_heads=3))


def test_attention_with_a_past():
    options = {"num_heads": 3, "unidirectional": 1, "mask_filter_value": -4.0}
    check(
        *microsoft.Attention(
            *projection(), mask("n", "total"), data(2, "n", 3, "past", 8), outputs=2, **options
        ),
        sizes=SIZES,
    )


@pytest.mark.slow
def test_attention_with_a_bias_and_narrower_values():
    options = {"num_heads": 3, "qkv_hidden_sizes": [24, 24, 15], "scale": 0.2}
    check(
        microsoft.Attention(*projection(63), None, None, data("n", 1, "new", "new"), **options), sizes=SIZES
    )


@pytest.mark.slow
def test_attention_in_a_shared_buffer():
    """ONNX Runtime has this only on GPUs, so it is given just the filled part."""
    x, buffer = projection(), data(2, "n", 3, 9, 8, name="buffer")
    graph = Graph(
        *microsoft.Attention(
            *x, None, buffer, None, np.int32([4]), num_heads=3, past_present_share_buffer=1, outputs=2
        )
    )
    y, present = microsoft.Attention(*x, None, op.Slice(buffer, [0], [4], [3]), num_heads=3, outputs=2)
    reference = onnx_runtime(Graph(y, op.Concat(present, op.Slice(buffer, [6], [9], [3]), axis=3)).model)
    feeds = graph.feeds(n=2, new=2)
    assert_close(kiln.compile(graph.model).run(feeds).values(), reference(feeds))


@pytest.mark.parametrize(
    ("extras", "attributes", "message"),
    [((), {"do_rotary": 1}, "do_rotary"), ((mask("n", 1, 9, 9),), {}, "mask of rank 4")],
)
def test_what_attention_refuses(extras, attributes, message):
    with pytest.raises(kiln.UnsupportedError, match=message):
        kiln.compile(Graph(microsoft.Attention(*projection(), *extras, num_heads=3, **attributes)).model)


@pytest.mark.parametrize(
    ("dtype", "columns"), [("int8", ()), pytest.param("uint8", (72,), marks=pytest.mark.slow)]
)
def test_quantised_attention(dtype, columns):
    x, w = (
        data("n", "new", 10, dtype="uint8", between=(0, 128)),
        weights(10, 72, dtype=dtype, between=(0, 100)),
    )
    scales = given(0.01), weights(*columns, between=(0.005, 0.01))
    rest = mask("n", between=(1, 8)), given(60, "uint8"), weights(*columns, dtype=dtype, between=(40, 60))
    history = data(2, "n", 3, "past", 8)
    check(
        *microsoft.QAttention(
            x, w, weights(72), *scales, *rest, history, num_heads=3, unidirectional=1, outputs=2
        ),
        sizes=SIZES,
    )


def test_both_products_are_one_kernel():
    for y in (
        microsoft.Attention(*projection(), mask("n"), num_heads=3),
        microsoft.MultiHeadAttention(
            *operands(), weights(72), mask("n", "new"), data(1, 3, "new", "new"), num_heads=3
        ),
    ):
        assert any("attention" in rule for rule in rules(y))


@pytest.mark.parametrize(
    ("shape", "positions", "attributes", "dtype"),
    [
        (("n", "new", 24), (1,), {}, "float32"),
        (("n", 3, "new", 8), ("n", "new"), {"interleaved": 1, "scale": 2.0}, "float16"),
        (("n", "new", 24), ("n", "new"), {"num_heads": 2, "rotary_embedding_dim": 8}, "float32"),
    ],
)
def test_rotary_embedding(shape, positions, attributes, dtype):
    tables = weights(30, 4, dtype=dtype), weights(30, 4, dtype=dtype)
    ids = data(*positions, dtype="int64", between=(1, 20))
    check(microsoft.RotaryEmbedding(data(*shape, dtype=dtype), ids, *tables, **attributes), sizes=SIZES)


def test_an_offset_must_leave_the_positions_in_the_table():
    graph = Graph(microsoft.RotaryEmbedding(data(1, 3, 8), given([28]), weights(30, 4), weights(30, 4)))
    with pytest.raises(kiln.Error, match="the position 30 is outside the range 0 to 29"):
        kiln.compile(graph.model).run(graph.feeds())
