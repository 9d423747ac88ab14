import numpy as np
import pytest
from graphs import check, data, each, given, op, weights


def conv(x, *kernel, **attributes):
    return op.Conv(x, weights(*kernel), weights(kernel[0]), **attributes)


@pytest.mark.parametrize(
    ("inputs", "outputs", "size"), [(1, 1, 1), (3, 17, 17), (17, 3, 7), (7, 77, 3), (16, 32, 7), (77, 7, 3)]
)
def test_awkward_channels(inputs, outputs, size, target):
    check(conv(data(1, inputs, size, size), outputs, inputs, 3, 3, pads=[1, 1, 1, 1]), target=target)


@pytest.mark.parametrize(("channels", "width"), [(1, 197), (17, 77), (197, 3), (32, 7)])
def test_pointwise(channels, width):
    x = data(2, channels, 2, width)
    check(conv(x, 17, channels, 1, 1), conv(x, 16, channels, 1, 1, strides=[2, 2]))


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"strides": [2, 3]},
        {"dilations": [3, 2]},
        {"pads": [0, 2, 1, 0]},
        {"pads": [4, 3, 4, 3], "strides": [2, 1], "dilations": [1, 2]},
        {"auto_pad": "VALID", "strides": [2, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 3]},
    ],
    ids=str,
)
def test_window_attributes(attributes):
    check(conv(data(2, 3, 10, 17), 7, 3, 3, 2, **attributes))


def test_one_and_three_dimensions():
    check(conv(data(2, 7, 77), 17, 7, 3, pads=[1, 2], strides=[2]))
    check(conv(data(1, 3, 4, 7, 5), 7, 3, 2, 3, 3, pads=[1, 0, 1, 0, 1, 1], strides=[1, 2, 1]))


@pytest.mark.parametrize(("channels", "kernel", "stride"), [(3, 3, 1), (17, 5, 2), (32, 3, 2), (77, 3, 1)])
def test_depthwise(channels, kernel, stride, target):
    window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2}
    check(
        conv(data(1, channels, 7, 17), channels, 1, kernel, kernel, group=channels, **window), target=target
    )


@pytest.mark.parametrize(("groups", "inputs", "outputs"), [(2, 16, 16), (3, 7, 1), (7, 1, 3)])
def test_grouped(groups, inputs, outputs):
    check(
        conv(data(2, groups * inputs, 7, 5), groups * outputs, inputs, 3, 3, group=groups, pads=[1, 0, 1, 1])
    )


def test_weight_that_is_an_input():
    check(op.Conv(data(1, 3, 7, 7), data(17, 3, 3, 3), data(17)))


def test_float16():
    check(op.Conv(data(1, 17, 7, 7, dtype="float16"), weights(7, 17, 3, 3, dtype="float16")))


@pytest.mark.parametrize(
    "attributes",
    [{"pads": [1, 1, 1, 1]}, {"strides": [2, 2]}, {"auto_pad": "SAME_UPPER", "strides": [2, 2]}],
    ids=str,
)
def test_symbolic_image(attributes):
    y = conv(data("n", 3, "h", "w"), 17, 3, 3, 3, **attributes)
    check(y, sizes=each(n=[1, 2, 1], h=[3, 8, 7], w=[3, 7, 18]))


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
        {"dilations": [2, 1], "strides": [1, 2]},
        {"strides": [2, 2], "output_shape": [8, 13]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "group": 3},
    ],
    ids=str,
)
def test_transposed(attributes):
    bias = weights(7 * attributes.get("group", 1))
    check(op.ConvTranspose(data(2, 6, 4, 7), weights(6, 7, 3, 3), bias, **attributes))


def test_transposed_symbolic_length():
    y = op.ConvTranspose(data(1, 3, "length"), weights(3, 7, 4), strides=[2], pads=[1, 1])
    check(y, sizes=each(length=[1, 7, 77]))


@pytest.mark.parametrize("seed", range(24))
def test_random_transposed_convolutions(seed):
    """Every other one has open sizes."""
    rng = np.random.default_rng(seed)
    rank, group = int(rng.choice([1, 2])), int(rng.choice([1, 1, 2, 5]))
    taps, strides, dilations = (rng.integers(1, most, rank) for most in (8, 6, 3))
    window = {
        "strides": strides,
        "dilations": dilations,
        "pads": np.concatenate([rng.integers(0, (taps + 1) // 2) for _ in range(2)]),
        "output_padding": rng.integers(0, strides),
    }
    inputs, outputs = (int(rng.choice([1, 3, 17])) for _ in range(2))
    extents = ["h", "w"][:rank] if seed % 2 else [5, 9][:rank]
    y = op.ConvTranspose(
        data(2, group * inputs, *extents),
        weights(group * inputs, outputs, *taps),
        weights(group * outputs),
        group=group,
        **{name: values.tolist() for name, values in window.items()},
    )
    check(y, sizes=each(h=[1, 6], w=[4, 1])[: 1 + seed % 2])


@pytest.mark.parametrize(("taps", "stride"), [(3, 2), (4, 2), (2, 3), (16, 4)])
def test_an_infinite_input_of_a_transposed_convolution_reaches_only_its_own_window(taps, stride):
    x = np.ones((1, 3, 9), "float32")
    x[0, 1, 4] = np.inf
    check(op.ConvTranspose(given(x), weights(3, 17, taps), strides=[stride]))
