"""Faults that compilers for textures are known to have had. Each test is named after what is right."""

import math
import re

import numpy as np
import pytest
from emitted import emit
from gpu_checks import ADRENO, adreno, assert_near, check, launches_of, rules_of, run, writes_an_image
from graphs import Graph, data, given, op, weights
from packing import packed

import kiln
from kiln import ops


def image(channels, *size, between=None):
    """A tensor that a convolution has written, so that it is an image."""
    spread = weights(channels, 2, *[1] * len(size), between=between and (0.5, 1))
    return op.Conv(data(1, 2, *size, between=between), spread)


def reads_an_image(launch):
    return any(x.is_image and x.role == "activation" for x in launch.arguments[:-1])


def threads(launch):
    return math.prod(launch.grid) * math.prod(launch.group)


def test_a_block_need_not_be_four():
    array = np.arange(60, dtype="float32").reshape(1, 10, 2, 3)
    x = kiln.placeholder(array.shape, name="x")
    blocked = ops.pack(x, "NCHW8c")
    back = ops.unpack(ops.max_pool(blocked, [1, 2], layout="NCHW8c"), "NCHW8c", 10)
    model = kiln.build(kiln.Schedule([x], [blocked, back]), target=ADRENO)
    results = run(model, {"x": array})
    assert blocked.shape == (1, 2, 2, 3, 8)
    assert_near(results[blocked.name], packed(array, "NCHW8c", 0))
    assert_near(results[back.name], array[..., 1:])


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_filler_lanes_never_reach_a_result(precision):
    """A sigmoid would make 0.5 of them, and a logarithm an infinity, which times zero is NaN."""
    rgb = image(3, 3, 5, between=(2, 4))
    halves, infinities = op.Sigmoid(image(5, 3, 5)), op.Log(rgb)
    model = check(
        ADRENO,
        op.Conv(halves, weights(2, 5, 3, 3)),
        op.ReduceSum(halves, [1]),
        op.Conv(infinities, weights(6, 3, 1, 1)),
        op.Softmax(infinities, axis=1),
        op.ReduceMax(op.Neg(rgb), [1]),
        precision=precision,
    )
    assert reads_an_image(launches_of(model, "reducesum")[0])


def test_an_infinity_stays_in_its_own_pixel():
    x = np.ones((1, 3, 2, 3), "float32")
    x[0, 2, 0, 1] = np.inf
    positive = {"between": (0.5, 1)}
    check(
        ADRENO, op.Conv(op.Conv(given(x), weights(5, 3, 1, 1, **positive)), weights(2, 5, 1, 1, **positive))
    )


def test_one_input_channel_is_not_depthwise():
    model = check(ADRENO, op.Relu(op.Conv(data(1, 1, 6, 7), weights(8, 1, 3, 3))))
    assert launches_of(model, "relu")[0].rules == ["register-tiles"]


@pytest.mark.parametrize("items", [127, 147, 67 * 67])
def test_the_group_size_need_not_divide_the_extent(items):
    (launch,) = check(ADRENO, op.Neg(data(items, 4))).launches
    assert launch.group[0] >= 32
    assert items < threads(launch) < items + launch.group[0]


def test_the_last_axis_is_not_the_group_size():
    model = check(adreno(threads=256), op.Relu(data(1, 1000)), op.Softmax(data(1, 1000)))
    assert all(1 < math.prod(launch.group) <= 256 for launch in model.launches)


def test_a_tile_counts_its_waste():
    """One pixel, and two: a tile of 4 x 4 would make 16 times the sums, and read outside the input."""
    for pixels in (1, 2):
        y = op.Conv(data(1, 8, 3, 2 + pixels), weights(16, 8, 3, 3))
        check(ADRENO, y)
        registers = re.findall(r"alloc conv\w*: float32\[(\d+)\] local", emit("lowered", y, target=ADRENO))
        assert 0 < max(map(int, registers)) <= 16 * pixels


def test_a_trailing_pad_that_would_be_negative_is_a_crop():
    x = image(5, 3, 8)
    check(
        ADRENO,
        op.Conv(x, weights(3, 5, 1, 1), strides=[2, 2], auto_pad="SAME_UPPER"),
        op.Conv(x, weights(5, 1, 1, 1), strides=[2, 2], group=5),
        op.Conv(x, weights(3, 5, 1, 1), strides=[2, 3], pads=[1, 1, 0, 0]),
    )


@pytest.mark.parametrize(("side", "is_image"), [(32768, True), (16384, False)])
def test_the_image_limit_is_the_targets(side, is_image):
    """[1, 128, 256, 256, 4] is 256 x 32768 either way round, or 8388608 wide."""
    y = op.Conv(op.Relu(image(512, 256, 256)), weights(4, 512, 1, 1))
    model = kiln.compile(Graph(y).model, target=adreno(side, side))
    assert writes_an_image(launches_of(model, "relu")[0]) == is_image


def test_pooling_is_matched_by_its_structure():
    x = image(5, 6, 4)
    pools = [
        op.AveragePool(x, kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
        op.LpPool(x, kernel_shape=[2, 2]),
        op.MaxPool(image(5, 9), kernel_shape=[3]),
        op.MaxPool(image(5, 3, 4, 3), kernel_shape=[2, 2, 2]),
        op.MaxPool(data(1, 3, 5, 5), kernel_shape=[2, 3]),
        # Adaptive pools, as they are exported.
        op.MaxPool(x, kernel_shape=[3, 2], strides=[3, 2]),
        op.GlobalMaxPool(x),
    ]
    model = check(ADRENO, *pools)
    assert "fallback" not in rules_of(model.launches)
    assert sum("window" in launch.rules for launch in model.launches) >= 5


def test_an_adaptive_pool_with_uneven_windows():
    array = -np.random.default_rng(0).uniform(1, 2, (7, 6)).astype("float32")
    x, k = kiln.placeholder(array.shape, name="x"), kiln.reduce_axis(3)

    def largest(i, c):
        at = i * 7 // 4 + k
        return kiln.max(kiln.if_then_else(at < kiln.ceil_div((i + 1) * 7, 4), x[at, c], -np.inf), axis=k)

    model = kiln.build(kiln.Schedule([x], [kiln.compute((4, 6), largest, name="y")]), target=ADRENO)
    expected = [array[i * 7 // 4 : math.ceil((i + 1) * 7 / 4)].max(axis=0) for i in range(4)]
    assert_near(run(model, {"x": array})["y"], np.array(expected))
    assert "fallback" not in rules_of(model.launches)


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_padding_never_wins_a_maximum(precision):
    y = op.MaxPool(image(5, 4, 5, between=(-9, -1)), kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    assert reads_an_image(launches_of(check(ADRENO, y, precision=precision), "maxpool")[0])


@pytest.mark.parametrize(
    "target", [ADRENO, adreno(width=6), adreno(height=2)], ids=["nhwc", "rows", "one row"]
)
def test_a_border_is_not_taken_from_what_lies_beside_it(target):
    """The next chunk's rows, or the texels that a larger tensor left in the image, are far from zero."""
    positive = {"between": (0.5, 1)}
    y = op.Conv(
        op.Conv(data(2, 2, 6, 6, **positive), weights(7, 2, 1, 1, **positive)),
        weights(7, 7, 3, 3, **positive),
    )
    for group in (1, 7, 1):
        y = op.Conv(y, weights(7, 7 // group, 3, 3, **positive), pads=[1, 1, 1, 1], group=group)
    model = check(target, y)
    assert all(map(reads_an_image, model.launches[1:5]))


def test_a_global_pool_is_shared_by_a_group():
    (launch,) = launches_of(check(ADRENO, op.GlobalAveragePool(image(4, 56, 56))), "globalaveragepool")
    assert threads(launch) >= 64
    assert launch.shared_bytes > 0


def test_mixed_widens_before_it_multiplies():
    """300 x 300 is more than float16 holds."""
    x = op.Conv(given(np.full((1, 1, 2, 3), 300), "float32"), np.ones((4, 1, 1, 1), "float32"))
    dense = op.Conv(x, np.full((4, 4, 1, 1), 300, "float32"))
    depthwise = op.Conv(x, np.full((4, 1, 2, 2), 300, "float32"), group=4)
    assert "float16" in emit("graph", dense, target=ADRENO, precision="mixed")
    check(ADRENO, dense, depthwise, op.ReduceSum(op.Mul(x, x), [1]), precision="mixed")
