"""Convolutions and pools with random parameters, between two other layers so that they work on images."""

import random
import re

import pytest
from emitted import emit
from gpu_checks import ADRENO, CPU_DEVICE, CUDA, DESKTOP, NAMES, adreno, check, rules_of
from graphs import data, op, weights


def window(rng, rank):
    """Attributes, and sizes that hold at least one window."""
    kernel = [rng.choice([1, 2, 3, 3]) for _ in range(rank)]
    dilations = [rng.choice([1, 1, 2]) for _ in range(rank)]
    attributes = {
        "kernel_shape": kernel,
        "dilations": dilations,
        "strides": [rng.choice([1, 1, 2, 3]) for _ in range(rank)],
        "pads": [rng.randrange(k) for k in kernel * 2],
    }
    return attributes, [(k - 1) * d + rng.randint(1, 4) for k, d in zip(kernel, dilations, strict=True)]


def random_layer(rng):
    rank = rng.choice([1, 2, 2, 2])
    attributes, sizes = window(rng, rank)
    kind = rng.choice(["dense", "grouped", "depthwise", "transposed", "max", "average"])
    groups = {"dense": 1, "grouped": rng.randint(2, 3), "transposed": rng.randint(1, 3)}.get(
        kind, rng.randint(2, 9)
    )
    inputs = rng.randint(1, 5) if kind in ("dense", "grouped", "transposed") else 1
    outputs = 1 if kind in ("max", "average") else rng.randint(1, 3 if kind == "depthwise" else 5)
    ones, kernel = [1] * rank, attributes["kernel_shape"]

    x = op.Conv(data(rng.randint(1, 2), 2, *sizes), weights(groups * inputs, 2, *ones))
    if kind == "max":
        y = op.MaxPool(x, ceil_mode=rng.randint(0, 1), **attributes)
    elif kind == "average":
        y = op.AveragePool(x, count_include_pad=rng.randint(0, 1), **attributes)
    elif kind == "transposed":
        extra = [rng.randrange(stride) for stride in attributes["strides"]]
        w = weights(groups * inputs, outputs, *kernel)
        y = op.ConvTranspose(x, w, group=groups, output_padding=extra, **attributes)
    else:
        y = op.Conv(
            x,
            weights(groups * outputs, inputs, *kernel),
            weights(groups * outputs),
            group=groups,
            **attributes,
        )
    return op.Conv(y, weights(2, groups * outputs, *ones)) if rng.random() < 0.5 else y


def case(target, precision, seed, layers, is_slow=True):
    name = f"{NAMES.get(target, 'small-images')}-{precision}-{seed}"
    return pytest.param(target, precision, seed, layers, id=name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(
    ("gpu", "precision", "seed", "layers"),
    [
        case(ADRENO, "fp32", 0, 8, is_slow=False),
        case(ADRENO, "mixed", 1, 8, is_slow=False),
        *(case(ADRENO, precision, seed, 16) for seed, precision in enumerate(["fp32", "mixed"] * 2, 2)),
        case(adreno(8, 12, 32), "fp32", 6, 16),
        case(CPU_DEVICE, "fp32", 7, 16),
        case(DESKTOP, "mixed", 8, 8),
        case(CUDA, "fp32", 9, 6),
        case(CUDA, "mixed", 10, 6),
        case(ADRENO, "fp16", 11, 4),
    ],
)
def test_random_layers(gpu, precision, seed, layers):
    rng = random.Random(seed)
    model = check(gpu, *(random_layer(rng) for _ in range(layers)), precision=precision)
    assert "fallback" not in rules_of(model.launches)


def assert_tiled(gpu, precision, batch, sizes, outputs, groups):
    """Nothing is run: the rule must be proved safe, and the sums must have places in registers."""
    w = weights(outputs * groups, 4, *[2] * len(sizes))
    y = op.Relu(op.Conv(data(batch, 4 * groups, *sizes), w, group=groups, auto_pad="SAME_UPPER"))
    text = emit("lowered", y, target=gpu, precision=precision)
    assert gpu != ADRENO or groups > 1 or re.search(r"-> \(relu: .* texture", text), (batch, sizes, outputs)
    places = re.findall(r"^ *(?:grouped_)?conv_grouped\w*(?<!_rf)\[(.*?)\] = ", text, re.M)
    assert places, (batch, sizes, outputs, groups)
    assert not re.search(r"[a-z]", re.sub("ramp|int32", "", "".join(places))), (batch, sizes, outputs, groups)


PRODUCTS = pytest.mark.parametrize(
    ("gpu", "precision"), [(ADRENO, "fp32"), (CUDA, "fp32"), (CUDA, "mixed")], ids=NAMES.get
)


@PRODUCTS
def test_a_tile_may_run_on_across_rows_images_and_groups(gpu, precision):
    """Their sizes share factors with the tile's, so its loops cut the digits of a pixel's number apart."""
    for shape in [(2, [4, 6], 7, 1), (8, [6, 2], 16, 1), (3, [14, 2], 2, 3)]:
        assert_tiled(gpu, precision, *shape)


@pytest.mark.slow
@PRODUCTS
def test_tiles_at_random_sizes(gpu, precision):
    rng = random.Random(0)
    for _ in range(50):
        sizes = [rng.choice([2, 3, 4, 6, 7, 8, 10, 12, 14, 24, 56]) for _ in range(rng.choice([2, 2, 3]))]
        batch, outputs = rng.choice([1, 2, 3, 8]), rng.choice([2, 7, 16, 24, 96])
        assert_tiled(gpu, precision, batch, sizes, outputs, rng.choice([1, 1, 2, 3]))


def test_a_lane_that_is_padding_may_lie_before_the_first_texel():
    """With one channel, the lanes of a texel are neighbours in a row."""
    x = op.Conv(data(1, 2, 4, 5), weights(1, 2, 1, 1))
    y = op.ConvTranspose(x, weights(1, 1, 1, 2), strides=[2, 1], dilations=[1, 2], pads=[0, 1, 0, 1])
    assert "ramp(int32(-1)" in emit("lowered", y, target=ADRENO)
    check(ADRENO, y)
