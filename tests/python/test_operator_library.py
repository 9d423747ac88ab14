"""kiln.ops passes each argument to the right place. tests/ops/ tests the operators themselves."""

import math

import numpy as np
import pytest
from programs import Program, raises

import kiln
from kiln import ops


def windows(x, size, stride=1, dilation=1, pads=(0, 0), fill=0):
    """[batch, channel, position, tap] of a one-dimensional image."""
    padded = np.pad(x, [(0, 0), (0, 0), pads], constant_values=fill)
    spans = np.lib.stride_tricks.sliding_window_view(padded, (size - 1) * dilation + 1, axis=2)
    return spans[:, :, ::stride, ::dilation]


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def positive(x):
    return ops.elementwise([x], lambda value: value > 0)


PAIR, MATRIX, IMAGE = [(3, 4), (4,)], [(3, 4)], (1, 2, 9)
SLIDE = {"strides": [2], "dilations": [3], "pads": [(1, 2)]}

# For each operator, the shapes of its inputs, a call, and the same in NumPy.
CASES = {
    "elementwise": (
        PAIR,
        lambda a, b: ops.elementwise([a, b], lambda p, q: p - 2 * q),
        lambda a, b: a - 2 * b,
    ),
    **{
        name: (PAIR, getattr(ops, name), getattr(np, name))
        for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "matmul")
    },
    "where": (PAIR, lambda a, b: ops.where(positive(a), a, b), lambda a, b: np.where(a > 0, a, b)),
    "cast": (MATRIX, lambda x: ops.cast(x, "int8"), lambda x: x.astype("int8")),
    "bias_add": ([(3, 4), (3,)], lambda x, b: ops.bias_add(x, b, axis=0), lambda x, b: x + b[:, None]),
    "relu": (MATRIX, ops.relu, lambda x: x.clip(0)),
    "sigmoid": (MATRIX, ops.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "gelu": (MATRIX, lambda x: ops.gelu(x, approximate=True), tanh_gelu),
    "reshape": (MATRIX, lambda x: ops.reshape(x, (-1, 6)), lambda x: x.reshape(-1, 6)),
    "transpose": ([IMAGE], lambda x: ops.transpose(x, (2, 0, 1)), lambda x: x.transpose(2, 0, 1)),
    "broadcast_to": (MATRIX, lambda x: ops.broadcast_to(x, (2, 3, 4)), lambda x: np.stack([x, x])),
    "slice": ([IMAGE], lambda x: ops.slice(x, axis=2, start=1, stop=-1, step=3), lambda x: x[..., 1:-1:3]),
    "concat": ([(3, 4), (3, 1)], lambda *parts: ops.concat(parts, axis=1), lambda *parts: np.hstack(parts)),
    "gather": (
        MATRIX,
        lambda x: ops.gather(x, kiln.compute(2, lambda i: -i), axis=1),
        lambda x: x[:, [0, -1]],
    ),
    "pad": (
        MATRIX,
        lambda x: ops.pad(x, [(1, 0), (2, 3)], value=7),
        lambda x: np.pad(x, [(1, 0), (2, 3)], constant_values=7),
    ),
    "pack": ([(2, 3, 1)], lambda x: ops.pack(x, "WCN"), np.transpose),
    "unpack": ([(1, 2, 4)], lambda x: ops.unpack(x, "NC4c", 7), lambda x: x.reshape(1, 8)[:, :7]),
    "conv": (
        [IMAGE, (2, 1, 3)],
        lambda x, w: ops.conv(x, w, **SLIDE, groups=2),
        lambda x, w: np.einsum("ncpt,ct->ncp", windows(x, 3, 2, 3, (1, 2)), w[:, 0]),
    ),
    "conv_transpose": (
        [IMAGE, (2, 3, 2)],
        lambda x, w: ops.conv_transpose(x, w, strides=[2]),
        lambda x, w: np.einsum("ncp,cot->nopt", x, w).reshape(1, 3, 18),
    ),
    "max_pool": (
        [IMAGE],
        lambda x: ops.max_pool(x, [2], **SLIDE),
        lambda x: windows(x, 2, 2, 3, (1, 2), -np.inf).max(-1),
    ),
    "avg_pool": (
        [IMAGE],
        lambda x: ops.avg_pool(x, [3], pads=[(1, 2)], count_padding=True),
        lambda x: windows(x, 3, pads=(1, 2)).mean(-1),
    ),
    **{
        f"reduce_{name}": (
            [(2, 3, 4)],
            lambda x, name=name: getattr(ops, f"reduce_{name}")(x, [0, -1], keep_dims=True),
            lambda x, name=name: getattr(np, name)(x, (0, -1), keepdims=True),
        )
        for name in ("sum", "mean", "prod", "max", "min")
    },
    "argmax": (MATRIX, lambda x: ops.argmax(x, 0), lambda x: x.argmax(0)),
    "argmin": (MATRIX, lambda x: ops.argmin(x, 1, keep_dims=True), lambda x: x.argmin(1, keepdims=True)),
    "cumsum": (MATRIX, lambda x: ops.cumsum(x, 1), lambda x: x.cumsum(1)),
    "softmax": (MATRIX, ops.softmax, lambda x: softmax(x, -1)),
    "log_softmax": (MATRIX, lambda x: ops.log_softmax(x, 0), lambda x: np.log(softmax(x, 0))),
    "layer_norm": (
        PAIR,
        lambda x, scale: ops.layer_norm(x, scale, first_axis=0, epsilon=0.5),
        lambda x, scale: standardized(x, (0, 1), 0.5) * scale,
    ),
    "batch_norm": (
        [(3, 4), *[(4,)] * 4],
        lambda *inputs: ops.batch_norm(*inputs, epsilon=9),
        lambda x, scale, bias, mean, variance: (x - mean) / np.sqrt(variance + 9) * scale + bias,
    ),
}


def test_every_operator_has_a_case():
    assert set(CASES) == {name for name, value in vars(ops).items() if callable(value)}


@pytest.mark.parametrize("name", CASES)
def test_operator(name):
    shapes, call, twin = CASES[name]
    rng = np.random.default_rng(0)
    feeds = {f"x{n}": rng.standard_normal(shape, "float32") for n, shape in enumerate(shapes)}
    inputs = [kiln.placeholder(array.shape, name=key) for key, array in feeds.items()]
    output = call(*inputs)
    actual = kiln.build(kiln.Schedule(inputs, [output])).run(feeds)[output.name]
    np.testing.assert_allclose(actual, twin(*feeds.values()), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_modes(mode):
    x = kiln.placeholder((kiln.dim("n", min=1),), name="x")
    program = Program([x], [ops.pad(x, [(2, 3)], mode)], lambda x: np.pad(x, (2, 3), mode))
    program.check([{"n": n} for n in (1, 3, 4, 19)])


def test_ceil_mode_keeps_the_last_window():
    x = kiln.placeholder(IMAGE)
    for pool in (ops.max_pool, ops.avg_pool):
        assert [pool(x, [2], strides=[2], ceil_mode=mode).shape[2] for mode in (False, True)] == [4, 5]


def test_mistakes_are_explained():
    x = kiln.placeholder((3, 4))
    with raises("'mirror' is not a way to pad; choose from constant"):
        ops.pad(x, [(1, 1), (1, 1)], "mirror")
    with raises("the function of 'elementwise' must return one value, not 2"):
        ops.elementwise([x], lambda value: (value, value))
