"""Random products of narrow numbers, each with its result in NumPy's int64 or float64."""

from collections.abc import Callable
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from graphs import Graph, Input, given, microsoft, op

import kiln


@dataclass
class Case:
    output: object
    # From the input arrays to the result, and to how far each element may be from that.
    oracle: Callable
    sizes: list = field(default_factory=lambda: [{}])

    def __post_init__(self):
        self.graph = Graph(self.output)

    def check(self, run):
        for size in self.sizes:
            feeds = self.graph.feeds(**size)
            expected, slack = self.oracle(*feeds.values())
            (actual,) = run(feeds)
            assert actual.shape == expected.shape
            wrong = ~(np.abs(actual - expected) <= slack)
            assert not wrong.any(), f"at {size}: {actual[wrong][:5]} instead of {expected[wrong][:5]}"


def check_cases(make, seeds, run=lambda model, feeds: model.run(feeds), **options):
    for seed in seeds:
        case = make(np.random.default_rng(seed))
        model = kiln.compile(case.graph.model, **options)
        try:
            case.check(lambda feeds, model=model: run(model, feeds).values())
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error


def pick(rng, *options):
    return options[rng.integers(len(options))]


def extreme(rng, dtype, shape):
    """Mostly the ends of the type, in runs, which is what would saturate a pair of products."""
    limits = ml_dtypes.iinfo(dtype)
    ends = rng.choice([limits.min, limits.max], shape, p=pick(rng, [0.5, 0.5], [0.05, 0.95], [0.95, 0.05]))
    is_end = rng.random(shape) < 0.7
    return np.where(is_end, ends, rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def extreme_weights(rng, dtype, shape):
    """Some have a reduced range: the widest that cannot saturate, or one code more."""
    codes, limits = extreme(rng, dtype, shape), ml_dtypes.iinfo(dtype)
    if limits.bits < 8 or rng.random() < 0.5:
        return codes
    span = pick(rng, 128, 128, 129)
    least = int(rng.integers(limits.min, limits.max - span + 1))
    return codes.clip(least, least + span)


def extreme_input(dtype, *shape):
    return Input(shape, np.dtype(dtype), lambda rng, extents: extreme(rng, dtype, extents))


def zero_points(rng, dtype, shape):
    return np.zeros(shape, dtype) if rng.random() < 0.3 else extreme(rng, dtype, shape)


def convolve(x, w, strides, pads, dilations, group):
    x = np.pad(x, [(0, 0), (0, 0), (pads[0], pads[2]), (pads[1], pads[3])])
    spans = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    windows = windows.reshape(len(x), group, -1, *windows.shape[2:])
    y = np.einsum("ngchwij,gocij->ngohw", windows, w.reshape(group, -1, *w.shape[1:]))
    return y.reshape(len(x), -1, *y.shape[3:])


def random_convolution(rng):
    """The input's shape, the filters' shape, the attributes, and the sizes to run at."""
    group, inputs, outputs = pick(
        rng, (1, 3, 24), (1, 17, 7), (1, 32, 48), (1, 64, 33), (2, 6, 20), (19, 1, 1)
    )
    taps = pick(rng, (1, 1), (3, 3), (3, 3), (1, 7), (2, 5))
    attributes = {
        "group": group,
        "strides": pick(rng, [1, 1], [1, 1], [2, 2], [1, 3]),
        "dilations": pick(rng, [1, 1], [1, 1], [2, 1]),
        "pads": pick(rng, [0, 0, 0, 0], [1, 1, 1, 1], [0, 3, 2, 1]),
    }
    image = pick(rng, (7, 7), (9, 14), (5, 37), ("h", "w"))
    sizes = [{"h": 5, "w": 7}, {"h": 6, "w": 45}] if image[0] == "h" else [{}]
    return (pick(rng, 1, 2), group * inputs, *image), (group * outputs, inputs, *taps), attributes, sizes


def random_matrices(rng):
    """The two shapes, and the sizes to run at."""
    rows = pick(rng, (1,), (5,), (33,), (2, 49), ("m",), ("b", "m"))
    depth, columns = pick(rng, 1, 3, 17, 64, 77, 96, 515), pick(rng, 1, 7, 16, 40, 97)
    sizes = [{"b": 1, "m": 1}, {"b": 1, "m": 7}, {"b": 3, "m": 35}] if "m" in rows else [{}]
    return (*rows, depth), (depth, columns), sizes


def random_product(rng):
    """Whether it is a convolution, the two shapes, the attributes, and the sizes to run at."""
    if rng.random() < 0.5:
        return True, *random_convolution(rng)
    left, right, sizes = random_matrices(rng)
    return False, left, right, {}, sizes


def integer_matmul(rng):
    left, right, sizes = random_matrices(rng)
    a_type, b_type = pick(rng, "uint8", "int8"), pick(rng, "uint8", "int8")
    b = extreme_weights(rng, b_type, right)
    a_zero, b_zero = zero_points(rng, a_type, ()), zero_points(rng, b_type, pick(rng, (), right[1:]))
    operands = [pick(rng, array, array, given(array)) for array in (b, a_zero, b_zero)]

    def oracle(a, *_):
        return (a.astype("int64") - a_zero) @ (b.astype("int64") - b_zero), 0

    return Case(op.MatMulInteger(extreme_input(a_type, *left), *operands), oracle, sizes)


def integer_convolution(rng):
    image, filters, attributes, sizes = random_convolution(rng)
    x_type, w_type = pick(rng, "uint8", "int8"), pick(rng, "uint8", "int8")
    w = extreme_weights(rng, w_type, filters)
    x_zero, w_zero = zero_points(rng, x_type, ()), zero_points(rng, w_type, pick(rng, (), filters[:1]))
    operands = [pick(rng, array, array, given(array)) for array in (w, x_zero, w_zero)]

    def oracle(x, *_):
        centred = w.astype("int64") - w_zero.reshape(-1, 1, 1, 1)
        return convolve(x.astype("int64") - x_zero, centred, **attributes), 0

    return Case(op.ConvInteger(extreme_input(x_type, *image), *operands, **attributes), oracle, sizes)


def dequantized_product(rng):
    """Scales that are powers of two leave float32's rounding of the exact sum as the only error."""
    is_convolution, left, right, attributes, sizes = random_product(rng)
    axis = 0 if is_convolution else 1
    x_type, w_type = pick(rng, "uint8", "int8"), pick(rng, "uint8", "int8", ml_dtypes.int4, ml_dtypes.uint4)
    w, x_zero = extreme_weights(rng, w_type, right), zero_points(rng, x_type, ())
    w_zero = zero_points(rng, w_type, right[axis : axis + 1])
    scales = np.exp2(rng.integers(-9, -3, right[axis])).astype("float32")
    x = op.DequantizeLinear(extreme_input(x_type, *left), 0.25, x_zero)
    weights = op.DequantizeLinear(w, scales, w_zero, axis=axis)

    def oracle(x):
        along = (-1, 1, 1, 1) if is_convolution else (-1,)
        real = (w.astype("float64") - w_zero.astype("float64").reshape(along)) * scales.reshape(along)
        data = (x.astype("float64") - x_zero) / 4
        y = convolve(data, real, **attributes) if is_convolution else data @ real
        return y, np.abs(y) * 2**-24

    return Case(op.Conv(x, weights, **attributes) if is_convolution else op.MatMul(x, weights), oracle, sizes)


def pack(codes, bits):
    """Along the last axis, low bits first, padded to whole bytes."""
    each = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return (codes.reshape(*codes.shape[:-1], -1, each) << (bits * np.arange(each))).sum(-1).astype("uint8")


def rounded_in_blocks(a, block):
    """What `accuracy_level` 4 makes of the left operand."""
    depth = a.shape[-1]
    blocks = np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, -depth % block)]).reshape(*a.shape[:-1], -1, block)
    largest = np.abs(blocks).max(-1, keepdims=True)
    ratios = blocks.astype("float64") / np.where(largest > 0, largest, 1)
    codes = np.rint(127 * ratios)
    return (codes * largest.astype("float64") / 127).reshape(*a.shape[:-1], -1)[..., :depth]


def product_of_blocks(rng):
    left, (depth, columns), sizes = random_matrices(rng)
    # Rounding is allowed and not required. Kiln leaves it out for one column, and for one byte of steps.
    depth, columns = max(depth, 5), max(columns, 2)
    left = (*left[:-1], depth)
    bits, block = pick(rng, 2, 4, 4, 8), pick(rng, 16, 32, 128)
    blocks = -(-depth // block)
    codes = extreme(rng, "uint8", (columns, blocks, block)) >> (8 - bits)
    scales = rng.uniform(-1, 1, (columns, blocks)).astype("float32")
    zeros = extreme(rng, "uint8", scales.shape) >> (8 - bits)
    zeros, stored_zeros = pick(
        rng,
        (np.full_like(zeros, 1 << (bits - 1)), None),
        (zeros, pack(zeros, bits)),
        (zeros + 0.5, zeros + np.float32(0.5)),
    )
    decoded = (codes - zeros[..., None].astype("float64")) * scales[..., None]
    weights = decoded.reshape(columns, -1)[:, :depth]
    sizes_of_codes = (np.abs(scales) * 2**bits).repeat(block, 1)[:, :depth]

    def draw(rng, extents):
        return rng.choice([-3, 0, 3, 3, 0.7], extents) * rng.choice([1, 1, 1, 0, 2**-122], [*extents[:-1], 1])

    def oracle(a):
        slack = 4e-7 * np.abs(a.astype("float64")) @ sizes_of_codes.T + 1e-43
        return rounded_in_blocks(a, block) @ weights.T, slack

    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": 4}
    a = Input(left, np.dtype("float32"), draw)
    return Case(
        microsoft.MatMulNBits(a, pack(codes, bits), scales, stored_zeros, **attributes), oracle, sizes
    )


def product_in_bfloat16(rng):
    """Its factors are exact in bfloat16, so it is right whether or not they are rounded."""

    def draw(rng, extents):
        return rng.standard_normal(extents).astype(ml_dtypes.bfloat16).astype("float32")

    is_convolution, left, right, attributes, sizes = random_product(rng)
    x, w = Input(left, np.dtype("float32"), draw), draw(rng, right)

    def multiply(x, w):
        return convolve(x.astype("float64"), w, **attributes) if is_convolution else x.astype("float64") @ w

    def oracle(x, *_):
        return multiply(x, w), 5e-5 * multiply(np.abs(x), np.abs(w))

    weights = pick(rng, w, w, given(w))
    return Case(op.Conv(x, weights, **attributes) if is_convolution else op.MatMul(x, weights), oracle, sizes)


INTEGER_CASES = [integer_matmul, integer_convolution, dequantized_product, product_of_blocks]
