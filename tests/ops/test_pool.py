import numpy as np
import pytest
from graphs import check, data, each, given, op

WINDOWS = [
    {"kernel_shape": [2, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 2], "strides": [1, 3], "pads": [2, 0, 0, 1]},
    {"kernel_shape": [3, 2], "dilations": [2, 3], "pads": [1, 1, 2, 0]},
    {"kernel_shape": [3, 4], "strides": [2, 2], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"},
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_window_attributes(window):
    # Negative, so that padding with zeros would show in the maximum.
    x = data(2, 3, 10, 17, between=(-3, -1))
    averages = [op.AveragePool(x, count_include_pad=count, **window) for count in (0, 1)]
    check(op.MaxPool(x, **window), *averages, op.LpPool(x, p=3, **window))


@pytest.mark.parametrize(("channels", "size"), [(1, 77), (17, 7), (32, 17), (197, 3)])
def test_awkward_sizes(channels, size, target):
    x = data(1, channels, size, size)
    pools = op.MaxPool(x, **WINDOWS[1]), op.AveragePool(x, **WINDOWS[1])
    check(*pools, op.GlobalAveragePool(x), op.GlobalMaxPool(x), target=target)


def test_a_dilated_average_counts_its_overhang():
    window = {"kernel_shape": [2], "dilations": [2], "strides": [3], "ceil_mode": 1}
    averages = [
        op.AveragePool(given([[[1.0, 2, 3, 4, 5]]]), count_include_pad=count, **window) for count in (0, 1)
    ]
    check(*averages, oracle=lambda *_: [np.float32([[[2, 4]]]), np.float32([[[2, 2]]])])


def test_one_and_three_dimensions():
    line, volume = data(2, 3, 77), data(1, 3, 4, 7, 5)
    check(
        op.MaxPool(line, kernel_shape=[3], strides=[2]), op.AveragePool(line, kernel_shape=[4], pads=[2, 1])
    )
    check(op.AveragePool(volume, kernel_shape=[2, 3, 3], pads=[1] * 6), op.GlobalLpPool(volume))


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_positions_of_maxima(dtype, storage_order):
    check(*op.MaxPool(data(2, 3, 7, 10, dtype=dtype), outputs=2, storage_order=storage_order, **WINDOWS[1]))


@pytest.mark.parametrize("window", [WINDOWS[1], WINDOWS[4], WINDOWS[5]], ids=str)
def test_symbolic_image(window):
    x = data("n", 3, "h", "w")
    outputs = op.MaxPool(x, **window), op.AveragePool(x, **window), op.GlobalAveragePool(x)
    check(*outputs, sizes=each(n=[1, 2, 1], h=[3, 8, 7], w=[4, 7, 18]))


@pytest.mark.parametrize("shape", [(1, 17, 20, 20), ("n", 17, "h", "w")], ids=["fixed", "open"])
def test_large_windows(shape):
    x = data(*shape, between=(-3, -1))
    window = {"kernel_shape": [13, 9], "pads": [6, 4, 6, 2]}
    averages = [op.AveragePool(x, count_include_pad=count, **window) for count in (0, 1)]
    check(op.MaxPool(x, **window), *averages, sizes=each(n=[2], h=[3], w=[21]))
