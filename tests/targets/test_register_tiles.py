"""A product's tile of sums is full and stays in registers, whatever the sizes."""

import re

import numpy as np
import pytest
from cpus import runnable_targets
from emitted import emit
from graphs import check, data, op, weights

AVX2 = "cpu:arch=x86-64-v3"


def multiplying_loops(code):
    """The bodies of the loops that have no branch, and a tile's worth of multiplications."""
    loops = re.findall(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?)\tj\w+\t\1$", code, re.M)
    return [body for _, body in loops if len(re.findall("vfmadd|vpmadd", body)) >= 10]


@pytest.mark.parametrize(
    "product",
    [
        op.Conv(data("n", 128, 10, 10), weights(256, 128, 2, 2), strides=[2, 2]),
        op.MatMul(data("m", 320), weights(320, 1280)),
        op.MatMulInteger(
            data("m", 1536, dtype="uint8"), weights(1536, 384, dtype="int8", between=(-128, 127))
        ),
    ],
    ids=["window", "matrices", "integers"],
)
def test_sixteen_registers_hold_an_unrolled_tile(product):
    loops = multiplying_loops(emit("asm", product, target=AVX2))
    assert loops
    for body in loops:
        assert not re.findall(r"%ymm\d+, -?\d*\(%rsp\)", body)


def test_a_tile_runs_on_from_one_short_line_into_the_next():
    def fuses_lines(channels, width):
        conv = op.Conv(data(1, channels, 9, width), weights(48, channels, 3, 3), strides=[2, 2])
        return "fuse([h, w])" in emit("trace", conv) or "fuse([n, h, w])" in emit("trace", conv)

    assert fuses_lines(64, 11)
    assert not fuses_lines(64, 201)
    assert not fuses_lines(8, 11)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(i, marks=pytest.mark.slow) for i in range(4, 40))]
)
@pytest.mark.parametrize("target", runnable_targets())
def test_deep_convolutions_of_narrow_pictures(target, seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    channels, taps = pick((32, (3, 3)), (260, (1, 1)), (40, (1, 7)), (130, (2, 1)))
    group = pick(1, 1, 2)
    x = data(pick(1, 3, "n"), group * channels, pick(5, 8, "h"), pick(13, 14, "w"))
    conv = op.Conv(
        op.Relu(x),
        weights(group * pick(16, 21, 70), channels, *taps),
        group=group,
        strides=pick([2, 2], [2, 2], [1, 2], [3, 1]),
        dilations=pick([1, 1], [2, 2]),
        pads=pick([0, 0, 0, 0], [1, 1, 1, 1], [0, 3, 2, 1]),
    )
    sizes = [{"n": 1, "h": 5, "w": 13}, {"n": 3, "h": 9, "w": 17}, {"n": 2, "h": 6, "w": 80}]
    check(pick(conv, op.Relu(conv), op.Concat(conv, op.Sigmoid(conv), axis=1)), sizes=sizes, target=target)
