"""Seeded random graphs over hostile data, with their results in float64.

Each value carries a bound for each of its elements: what it inherits from its operands, and the rounding of
its own layer, in proportion to the terms that this element is made of. So an outlier excuses nothing
outside its own window, and a window of zeros must give zero.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from graphs import Graph, Input, op
from numpy.lib.stride_tricks import sliding_window_view

# The error that a layer may add, as a share of the sum of its terms' magnitudes.
CONVOLUTION_ERROR = 5e-5
SUM_ERROR = 1e-5
ROUNDING = 2.0**-23
SMALLEST_NORMAL = 2.0**-126
LARGEST_VALUE = 1e30


@dataclass
class Value:
    """A tensor of the graph, its exact contents, and how far each computed element may be from them."""

    node: object
    exact: np.ndarray
    bound: np.ndarray

    def __post_init__(self):
        # What is not finite must match as it is.
        self.exact = np.asarray(self.exact)
        self.bound = np.where(np.isfinite(self.exact), self.bound, 0)

    @property
    def shape(self):
        return self.exact.shape

    @property
    def magnitude(self):
        return np.where(np.isfinite(self.exact), np.abs(self.exact), 0)

    def linear(self, node, apply, tolerance, *weights):
        """The value of a layer `apply(x, *weights)` that is linear, and so maps errors as it maps data."""
        slack = self.bound + tolerance * (self.magnitude + self.bound)
        exact = apply(self.exact, *(w.astype(np.float64) for w in weights))
        bound = apply(slack, *(np.abs(w).astype(np.float64) for w in weights))
        return Value(node, exact, bound + SMALLEST_NORMAL * (bound > 0))

    def wrong_elements(self, got):
        is_same = (got == self.exact) | (np.isnan(got) & np.isnan(self.exact))
        return ~(is_same | (np.abs(got - self.exact) <= self.bound))


def rounded(node, exact, inherited):
    """The value of a layer that rounds once, on top of the error that it inherits."""
    bound = inherited + ROUNDING * (np.abs(exact) + inherited)
    return Value(node, exact, bound + SMALLEST_NORMAL * (bound > 0))


class HostileGraph(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        shape, layers = self.choice([self._image, self._image, self._long_axis])()
        with np.errstate(invalid="ignore"):
            contents = self.hostile(shape)
        declared = ["n" if i == 0 and self.chance(0.25) else extent for i, extent in enumerate(shape)]
        source = Input(tuple(declared), contents.dtype, lambda *_: contents)
        self.result = Value(source, contents.astype(np.float64), np.zeros(shape))
        with np.errstate(all="ignore"):
            for layer in layers:
                value = layer(self, self.result)
                if value is not None and (value.magnitude + value.bound).max() < LARGEST_VALUE:
                    self.result = value
        self.graph = Graph(op.Identity(self.result.node))

    def chance(self, probability):
        return self.random() < probability

    def normal(self, *shape):
        return self.numbers.standard_normal(shape).astype(np.float32)

    def _image(self):
        channels = self.choice([3, 16, 24, 32, 48, 64, 77])
        sides = [self.randint(60, 200)] if self.chance(0.15) else [self.randint(7, 26), self.randint(7, 26)]
        others = [conv, activation, scale, batch_norm, pool, total, softmax]
        layers = [conv, *self.choices(others, k=self.randint(0, 2))]
        shape = [self.choice([1, 1, 2]), channels, *sides]
        return shape, [mix_exactly, *layers] if self.chance(0.7) else layers

    def _long_axis(self):
        length = self.choice([600, 5000, 70_001, 300_000])
        others = [self.choice([1, 2, 3, 4, 17]) for _ in range(self.randint(0, 2 if length < 10**4 else 1))]
        shape = self.sample([length, *others], len(others) + 1)
        sums = [total, total, product, product, gram, running_total, standardize, softmax, pool]
        return shape, [*self.choices([activation, scale], k=self.randint(0, 1)), self.choice(sums)]

    def hostile(self, shape):
        x = self.choice([self.normal, lambda *s: np.maximum(self.normal(*s), 0), self._flat])(*shape)
        for _ in range(self.randint(1, 2)):
            spoil = self.choice([self._outliers, self._wide_range, self._hole, self._hole, self._not_finite])
            spoil(x)
        return x * np.float32(self.choice([1, 1, 1, 1e-12, 1e10]))

    def _flat(self, *shape):
        return np.full(shape, self.choice([1, 0.1, 0.7]), np.float32)

    def _outliers(self, x):
        places = [
            self.choice([self.randrange(extent), slice(self.randrange(extent), None, self.randint(1, 9))])
            for extent in x.shape
        ]
        x[tuple(places)] = self.choice([30, -1e3, 1e6])

    def _wide_range(self, x):
        shape = [extent if self.chance(0.6) else 1 for extent in x.shape]
        x *= np.exp(self.normal(*shape) * self.choice([0.5, 1, 2]))

    def _hole(self, x):
        starts = [self.randrange(extent) if self.chance(0.6) else 0 for extent in x.shape]
        box = [slice(start, start + self.randint(5, 20) if start else None) for start in starts]
        x[tuple(box)] *= self.choice([0, 0, 1e-2, 1e-5])

    def _not_finite(self, x):
        x[tuple(self.randrange(extent) for extent in x.shape)] = self.choice([np.nan, np.inf, -np.inf])

    def filters(self, outputs, inputs, taps):
        w = self.normal(outputs, inputs, *taps) / np.float32(math.sqrt(inputs * math.prod(taps)))
        ones = [1] * len(taps)
        return self.choice(
            [
                *[w] * 5,
                np.abs(w),
                np.ones_like(w),
                w * (self.normal(*taps) > -0.5),
                w * (self.normal(outputs, inputs, *ones) > self.choice([-2.5, 0])),
                w * (self.normal(inputs, *ones) > -1),
                w * (self.normal(*w.shape) > 0),
                w * np.exp(self.normal(inputs, *ones) * 3) * np.exp(self.normal(outputs, 1, *ones) * 3),
            ]
        )


def windows(x, taps, pads, stride):
    """[batch, channel, *positions, *taps]."""
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[: len(taps)], pads[len(taps) :], strict=True)])
    every = sliding_window_view(padded, taps, range(2, x.ndim))
    return every[(slice(None), slice(None), *[slice(None, None, stride)] * len(taps))]


def convolve(x, w, pads, stride=1):
    summed = [1, *range(x.ndim, 2 * x.ndim - 2)]
    products = np.tensordot(windows(x, w.shape[2:], pads, stride), w, (summed, range(1, w.ndim)))
    return np.moveaxis(products, -1, 1)


def mix_exactly(_, x):
    """Convolves with the identity, so that the next layer reads an image in the compiler's layout."""
    if not np.isfinite(x.exact).all():
        return None
    identity = np.eye(x.shape[1], dtype=np.float32).reshape(x.shape[1], -1, *[1] * (len(x.shape) - 2))
    return Value(op.Conv(x.node, identity), x.exact, x.bound)


def conv(g, x):
    if len(x.shape) < 3:
        return None
    taps = [g.choice([3, 3, 3, 3, 2, 5])] * (len(x.shape) - 2)
    if g.chance(0.15):
        taps = [g.choice([1, 3, 4, 7]) for _ in taps]
    if any(tap > side for tap, side in zip(taps, x.shape[2:], strict=True)):
        return None
    pads = g.choice(
        [[tap // 2 for tap in taps] * 2, [0] * 2 * len(taps), [t - 1 for t in taps] + [0] * len(taps)]
    )
    stride = g.choice([1, 1, 1, 1, 2])
    w = g.filters(g.choice([32, 48, 64, 70]), x.shape[1], taps)
    node = op.Conv(x.node, w, pads=pads, strides=[stride] * len(taps))
    return x.linear(node, lambda data, weights: convolve(data, weights, pads, stride), CONVOLUTION_ERROR, w)


def pool(g, x):
    if len(x.shape) < 3:
        return None
    taps = [g.choice([min(side, 3), max(side - 2, 1)]) for side in x.shape[2:]]
    axes = tuple(range(-len(taps), 0))
    node = op.AveragePool(x.node, kernel_shape=taps)
    return x.linear(node, lambda data: windows(data, taps, [0] * 2 * len(taps), 1).mean(axes), SUM_ERROR)


def total(g, x):
    rank = len(x.shape)
    axes = sorted({*g.sample(range(rank), g.randint(0, rank)), int(np.argmax(x.shape))})
    operator, apply = g.choice([(op.ReduceSum, np.sum), (op.ReduceMean, np.mean)])
    return x.linear(operator(x.node, axes), lambda data: apply(data, tuple(axes), keepdims=True), SUM_ERROR)


def running_total(_, x):
    axis = int(np.argmax(x.shape))
    return x.linear(op.CumSum(x.node, axis), lambda data: np.cumsum(data, axis), SUM_ERROR)


def product(g, x):
    is_last = len(x.shape) == 1 or x.shape[-1] >= x.shape[-2]
    width = g.choice([1, 4, 19])
    w = g.choice([np.abs, np.ones_like, np.positive])(g.normal(x.shape[-1 if is_last else -2], width))
    if is_last:
        return x.linear(op.MatMul(x.node, w), np.matmul, SUM_ERROR, w)
    return x.linear(op.MatMul(w.T, x.node), lambda data, weights: weights.T @ data, SUM_ERROR, w)


def gram(_, x):
    """The product of a matrix and its transpose, in which neither factor is a constant."""
    if len(x.shape) != 2 or not np.isfinite(x.exact).all():
        return None
    swapped = op.Transpose(x.node)
    is_tall = x.shape[0] > x.shape[1]
    exact, size, most = (a if is_tall else a.T for a in (x.exact, x.magnitude, x.magnitude + x.bound))
    node = op.MatMul(swapped, x.node) if is_tall else op.MatMul(x.node, swapped)
    return rounded(node, exact.T @ exact, (1 + SUM_ERROR) * (most.T @ most) - size.T @ size + SMALLEST_NORMAL)


def activation(g, x):
    if g.chance(0.7):
        return Value(op.Relu(x.node), np.maximum(x.exact, 0), x.bound)
    exact = np.exp(-np.logaddexp(0, -x.exact))
    return rounded(
        op.Sigmoid(x.node),
        exact,
        np.minimum(exact * np.expm1(np.minimum(x.bound, 50) + 1e-5), 1)
        + x.bound * (x.bound > 50)
        + SMALLEST_NORMAL,
    )


def scale(g, x):
    shift, factor = np.float32(g.choice([0, 1, 1e6])), np.float32(g.choice([1e-8, 1 / 9, 1e8]))
    shifted = rounded(op.Sub(x.node, shift), x.exact - shift, x.bound)
    return rounded(op.Mul(shifted.node, factor), shifted.exact * factor, shifted.bound * factor)


def batch_norm(g, x):
    if len(x.shape) < 2:
        return None
    gain, bias, mean = (g.normal(x.shape[1]) for _ in range(3))
    node = op.BatchNormalization(x.node, gain, bias, mean, np.ones_like(mean), epsilon=3.0)
    gain, bias, mean = (
        a.astype(np.float64).reshape(-1, *[1] * (len(x.shape) - 2)) for a in (gain, bias, mean)
    )
    centred = rounded(None, x.exact - mean, x.bound)
    scaled = rounded(
        None, centred.exact * gain / 2, (centred.bound + 4 * ROUNDING * centred.magnitude) * np.abs(gain) / 2
    )
    return rounded(node, scaled.exact + bias, scaled.bound)


def standardize(_, x):
    """Over the axes from the longest on."""
    axes = tuple(range(int(np.argmax(x.shape)), len(x.shape)))
    if not np.isfinite(x.exact).all() or x.magnitude.max() > 1e15:
        return None
    mean = x.linear(None, lambda data: data.mean(axes, keepdims=True), SUM_ERROR)
    centred = rounded(None, x.exact - mean.exact, x.bound + mean.bound)
    spread = np.sqrt(np.mean(centred.exact**2, axes, keepdims=True) + 1)
    doubt = np.sqrt(np.mean(centred.bound**2, axes, keepdims=True)) + SUM_ERROR * spread
    least = np.maximum(spread - doubt, 1 - SUM_ERROR)
    node = op.LayerNormalization(x.node, np.ones(x.shape[axes[0] :], np.float32), axis=axes[0], epsilon=1.0)
    return rounded(node, centred.exact / spread, (centred.bound + centred.magnitude * doubt / spread) / least)


def softmax(_, x):
    axis = int(np.argmax(x.shape))
    if not np.isfinite(x.exact).all() or x.bound.max() > 0.1:
        return None
    below = x.exact - x.exact.max(axis, keepdims=True)
    exact = np.exp(below) / np.exp(below).sum(axis, keepdims=True)
    doubt = 2 * x.bound.max(axis, keepdims=True) + ROUNDING * np.minimum(-below, 200) + SUM_ERROR
    return rounded(op.Softmax(x.node, axis=axis), exact, exact * np.expm1(doubt) + SMALLEST_NORMAL)
