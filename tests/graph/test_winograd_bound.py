"""A search for data that passes Winograd's guard and still breaks the bound.

Data that is only mildly hostile is the most dangerous, since the guard turns away the rest.
"""

import numpy as np
import pytest
from graphs import Graph, data, op
from numpy.lib.stride_tricks import sliding_window_view

import kiln

OUTPUTS = 96

FILTERS = {
    "normal": lambda normal, w: w,
    "positive": lambda normal, w: np.abs(w),
    "biased": lambda normal, w: w + 0.5,
    "heavy-tailed": lambda normal, w: w**3,
    "smooth": lambda normal, w: normal(*w.shape[:2], 1, 1) + 0.1 * w,
    "nearly of rank 1": lambda normal, w: (
        normal(OUTPUTS, 1, *w.shape[2:]) * normal(w.shape[1], 1, 1) + 0.3 * w
    ),
}

# Channels, the image, the window and its stride.
LAYERS = [
    (16, (60, 60), (3, 3), 1),
    (32, (36, 36), (3, 3), 1),
    (128, (30, 30), (3, 3), 1),
    (256, (30, 30), (3, 3), 1),
    (256, (7, 7), (3, 3), 1),
    (128, (35, 35), (3, 3), 2),
    (64, (21, 19), (5, 5), 1),
    (128, (17, 17), (1, 7), 1),
    (96, (1, 300), (1, 3), 1),
]


def images(rng, shape, w):
    """[height, width, channel]."""
    rows, columns, _ = np.indices(shape)
    for spread in (0.3, 0.6, 1, 1.5):
        light = np.exp(spread * rng.standard_normal((*shape[:2], 1)))
        noise = rng.standard_normal(shape)
        for pattern in (noise, np.abs(noise), 0.1, np.sign(w[0].sum((1, 2))), np.sign(w[0, :, 0, 0])):
            yield np.broadcast_to(pattern * light, shape)
        yield np.exp(2 * spread * noise)
    for density in (0.3, 0.1, 0.03, 0.01):
        yield rng.random(shape) < density
    for size in (10, 30, 100, 300, 1000):
        for place in (np.s_[:: rng.integers(2, 9), :: rng.integers(2, 9), 0], np.s_[::3, ::3, :4]):
            x = rng.standard_normal(shape)
            x[place] = size
            yield x
        yield rng.standard_normal(shape) * np.where(np.arange(shape[2]) < 2, size, 1)
    for dimming in (0.5, 0.2, 0.1, 0.03):
        yield np.where((rows + columns) % 2, 0.7, -dimming)
        yield np.where(columns % 7 < 3, dimming, 1) * rng.standard_normal(shape)


def worst_error(channels, sides, taps, stride, kind):
    rng = np.random.default_rng(channels)

    def normal(*shape):
        return rng.standard_normal(shape).astype("float32")

    w, pads = FILTERS[kind](normal, normal(OUTPUTS, channels, *taps)), [tap // 2 for tap in taps]
    image = op.Transpose(data(1, *sides, channels, name="x"), perm=[0, 3, 1, 2])
    y = op.Transpose(op.Conv(image, w, pads=pads * 2, strides=[stride] * 2), perm=[0, 2, 3, 1])
    model, worst = kiln.compile(Graph(y).model), 0
    matrix = w.reshape(OUTPUTS, -1).T.astype("float64")
    for x in images(rng, (*sides, channels), w):
        x = np.ascontiguousarray(x, "float32")
        [result] = model.run({"x": x[np.newaxis]}).values()
        padded = np.pad(x.astype("float64"), [*((pad, pad) for pad in pads), (0, 0)])
        windows = sliding_window_view(padded, taps, (0, 1))[::stride, ::stride].reshape(-1, len(matrix))
        error = np.abs(result.reshape(-1, OUTPUTS) - windows @ matrix)
        # Python's own max would pass over a NaN.
        worst = np.maximum(worst, np.max(error / (np.abs(windows) @ np.abs(matrix) + 1e-300)))
    return worst


@pytest.mark.parametrize("kind", FILTERS)
def test_a_common_layer(kind):
    assert worst_error(64, (30, 30), (3, 3), 1, kind) <= 5e-5


@pytest.mark.slow
@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_other_layers(layer, kind):
    assert worst_error(*layer, kind) <= 5e-5
