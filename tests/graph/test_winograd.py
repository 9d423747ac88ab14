"""Winograd's convolutions are used where they pay, and stay accurate."""

import numpy as np
import pytest
from emitted import emit, launches
from graphs import Graph, assert_close, data, each, given, onnx_runtime, op, weights

import kiln

SAME = [1, 1, 1, 1]


def conv(batch, channels, height, width, filters=None, taps=(3, 3), **attributes):
    """The pointwise layer before it makes the image channels-last, as it is inside a network."""
    x = op.Conv(data(batch, 8, height, width), weights(channels, 8, 1, 1))
    filters = filters or weights(channels, channels // attributes.get("group", 1), *taps)
    return op.Conv(x, filters, weights(channels), **attributes)


def tile_points(y):
    """A tile's inputs in each direction that the window slides in. None for a direct convolution."""
    arguments = [argument for launch in launches(y) for argument in launch.arguments]
    assert arguments
    shapes = [shape for name, shape in arguments if name == "winograd"]
    return tuple(shapes[0][:-4]) if shapes else None


def assert_accurate(y, points, sizes=({},), target="cpu"):
    assert tile_points(y) == points
    graph = Graph(y)
    compiled, reference = kiln.compile(graph.model, target=target), onnx_runtime(graph.model)
    for size in sizes:
        feeds = graph.feeds(**size)
        expected = reference(feeds)
        bound = (3e-6 if max(points) <= 5 else 3e-5) * np.abs(expected[0]).max()
        assert_close(compiled.run(feeds).values(), expected, (0, bound))


@pytest.mark.parametrize(
    ("points", "shape", "pads"),
    [
        ((5, 8), (1, 96, 30, 30), SAME),
        ((6, 6), (2, 64, 16, 16), SAME),
        ((7, 5), (1, 77, 17, 23), [0, 0, 0, 0]),
        ((6, 6), (3, 48, 15, 13), [2, 0, 1, 1]),
        ((6, 4), (2, 131, 9, 12), [0, 0, 0, 0]),
        ((4, 4), (3, 128, 6, 7), [0, 1, 1, 0]),
    ],
)
def test_sizes_and_paddings(points, shape, pads):
    assert_accurate(conv(*shape, pads=pads), points)


@pytest.mark.parametrize(
    ("points", "shape", "window"),
    [
        ((7, 7), (2, 192, 35, 35), {"strides": [2, 2]}),
        ((8, 7), (1, 192, 34, 33), {"strides": [1, 2], "pads": SAME}),
        ((8, 8), (1, 64, 21, 19), {"taps": (5, 5), "pads": [2, 2, 2, 2]}),
        ((9, 9), (1, 128, 40, 37), {"taps": (5, 5), "strides": [2, 2]}),
        ((8,), (1, 128, 17, 17), {"taps": (1, 7), "pads": [0, 3, 0, 3]}),
        ((8,), (1, 128, 19, 17), {"taps": (3, 1)}),
        ((3, 8), (1, 128, 19, 17), {"taps": (2, 4)}),
    ],
)
def test_other_windows_and_strides(points, shape, window):
    assert_accurate(conv(*shape, **window), points)


def test_with_a_residual_and_an_activation(target):
    y = conv(1, 52, 14, 15, pads=SAME)
    y = op.Relu(op.Add(op.Conv(y, weights(52, 52, 3, 3), pads=SAME), y))
    assert_accurate(y, (5, 5), target=target)


def test_symbolic_batch():
    assert_accurate(conv("n", 48, 15, 14, pads=SAME), (7, 4), each(n=[1, 3]))


@pytest.mark.parametrize("pads", [SAME, [0, 0, 0, 0]], ids=["padded", "valid"])
def test_symbolic_images(pads):
    sizes = each(n=[1, 2, 1, 0, 1], h=[3, 7, 12, 5, 31], w=[3, 22, 5, 5, 30])
    graph = Graph(y := conv("n", 64, "h", "w", pads=pads))
    assert tile_points(y) is not None
    compiled, reference = kiln.compile(graph.model), onnx_runtime(graph.model)
    for feeds in (graph.feeds(**size) for size in sizes):
        assert_close(compiled.run(feeds).values(), reference(feeds), (0, 1e-4))


def test_padding_that_is_not_zero():
    x = op.Pad(op.Conv(data(1, 8, 15, 15), weights(64, 8, 1, 1)), [0, 0, 1, 1, 0, 0, 1, 1], 1.0)
    assert_accurate(op.Conv(x, weights(64, 64, 3, 3)), (5, 5))


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(conv(1, 64, 32, 32, strides=[3, 3]), id="windows that do not overlap"),
        pytest.param(conv(1, 64, 32, 32, dilations=[2, 2]), id="dilated"),
        pytest.param(conv(1, 64, 32, 32, taps=(9, 9)), id="more taps than float32 has digits for"),
        pytest.param(conv(1, 64, 32, 32, group=64), id="depthwise"),
        pytest.param(conv(1, 128, 32, 32, group=2), id="grouped"),
        pytest.param(conv(1, 64, 32, 32, filters=data(64, 64, 3, 3)), id="filters that are an input"),
        pytest.param(conv(1, 4, 32, 32), id="few channels"),
        pytest.param(conv(1, 256, 4, 4, pads=SAME), id="few pixels"),
        pytest.param(conv(1, 512, 7, 7, pads=SAME), id="too small a gain for a larger file"),
    ],
)
def test_other_convolutions_stay_direct(y):
    assert tile_points(y) is None


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def spoilt(index, value):
    x = normal(1, 64, 24, 24)
    x[index] = value
    return x


FILTERS = normal(64, 64, 3, 3) / 24
HOLE = np.s_[:, :, 5:15, 7:19]
CHANNELS = np.arange(64).reshape(64, 1, 1)
IS_CAUSAL = (CHANNELS < 16) & (np.arange(3).reshape(3, 1) == 2)
ROWS = (spoilt(np.s_[:], 1) * (CHANNELS < 16) * (np.arange(24).reshape(24, 1) % 3 == 0)).astype("f")

# Data and filters.
HOSTILE = {
    "an outlier": (spoilt(np.s_[0, 0, 9, 9], 1e6), FILTERS),
    "an outlier in every window": (spoilt(np.s_[0, 0, ::3, ::3], 1e6), FILTERS),
    "NaN": (spoilt(np.s_[0, 0, 9, 9], np.nan), FILTERS),
    "infinity in an unused channel": (spoilt(np.s_[0, 0, 9, 9], np.inf), FILTERS * (CHANNELS > 0)),
    "a hole": (spoilt(HOLE, 0), FILTERS),
    "a hole in data whose squares underflow": (spoilt(HOLE, 0) * 1e-30, FILTERS),
    "data that the transforms would overflow": (normal(1, 64, 24, 24) * 1e37, FILTERS / 1000),
    "a wide range": (normal(1, 64, 24, 24) * np.exp(2 * normal(24, 24)), FILTERS),
    "a hole under a loud, unused channel": (
        np.where(CHANNELS, spoilt(HOLE, 0), 1e6),
        FILTERS * (CHANNELS > 0),
    ),
    "a hole under a channel that one filter ignores": (
        np.where(CHANNELS, spoilt(HOLE, 0), 1e3),
        FILTERS * (CHANNELS + CHANNELS[..., np.newaxis] > 0),
    ),
    "a hole under a masked tap": (spoilt(HOLE, 0), FILTERS * (np.arange(9) < 7).reshape(3, 3)),
    "rows under a tap that some channels ignore": (ROWS, FILTERS * ~IS_CAUSAL),
    "rows under a tap that some channels nearly ignore": (
        ROWS,
        FILTERS * np.where(IS_CAUSAL, 1e-5, 1).astype("f"),
    ),
    "terms of one sign": (np.abs(normal(1, 64, 24, 24)) * np.exp(normal(24, 24)), np.abs(FILTERS)),
}


def channels_last(x, filters):
    image = op.Transpose(given(x.transpose(0, 2, 3, 1)), perm=[0, 3, 1, 2])
    return op.Conv(image, filters, pads=SAME)


@pytest.mark.parametrize("machine", ["cpu", "adreno", pytest.param("opencl", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", HOSTILE)
def test_each_output_keeps_to_its_own_window(case, machine):
    x, filters = HOSTILE[case]
    graph = Graph(channels_last(x, filters))
    model = kiln.compile(graph.model, target=machine)
    assert any(launch.rules == ["guarded-transform"] for launch in model.launches)
    [result] = model.run(graph.feeds()).values()

    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    with np.errstate(invalid="ignore"):
        exact, bound = (np.einsum("nchwij,ocij->nohw", f(windows), f(filters)) for f in (np.positive, np.abs))
        is_finite = np.isfinite(exact)
        np.testing.assert_array_equal(result[~is_finite], exact[~is_finite])
        assert np.all((np.abs(result - exact) <= 5e-5 * bound)[is_finite])


@pytest.mark.parametrize(
    "filters",
    [
        pytest.param(np.ones_like(FILTERS), id="all alike"),
        pytest.param(np.zeros_like(FILTERS), id="zeros"),
        pytest.param(
            np.concatenate([FILTERS[1:], [np.eye(3, dtype="f") * FILTERS[0]]]), id="one that is sparse"
        ),
        pytest.param(FILTERS * (CHANNELS[..., np.newaxis] // 32 == CHANNELS // 32), id="two groups"),
        pytest.param(np.where(CHANNELS, FILTERS, np.inf), id="infinite"),
    ],
)
def test_filters_that_no_guard_can_vouch_for_stay_direct(filters):
    assert tile_points(channels_last(normal(1, 64, 24, 24), filters)) is None


@pytest.mark.parametrize("machine", ["cpu", "adreno"])
@pytest.mark.parametrize("shape", [(1, 64, 30, 30), (2, 256, 7, 7), ("n", 128, 14, 13)])
def test_a_safe_tile_skips_the_direct_form(shape, machine):
    y = conv(*shape, pads=SAME)
    y = op.GlobalAveragePool(op.Mul(y, op.Sigmoid(y)))
    tests = [line for line in emit("lowered", y, target=machine).splitlines() if "winograd_unsafe[" in line]
    reads = [line.split()[0] for line in tests if not line.lstrip().startswith(("winograd_unsafe[", "func"))]
    assert set(reads) == {"if"}
