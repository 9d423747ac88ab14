"""Every combination of NCHW and NHWC, plain and packed, dense and depthwise, constant and input weights."""

import itertools

import numpy as np
import pytest
from gpu_checks import (
    ADRENO,
    CPU_DEVICE,
    CUDA,
    DESKTOP,
    assert_near,
    check,
    on,
    rules_of,
    run,
    writes_an_image,
)
from graphs import Graph, data, given, onnx_runtime, op, weights
from packing import packed

import kiln
from kiln import ops

# For each layout of images, those of dense and of depthwise weights.
WEIGHT_LAYOUTS = {
    "NCHW": ("OIHW", "OIHW"),
    "NHWC": ("HWIO", "HWOI"),
    "NCHW4c": ("OIHW4o", "OIHW4o"),
    "NHWC4c": ("HWIO4o", "HWOI4o"),
}
COMBINATIONS = list(itertools.product(WEIGHT_LAYOUTS, ["dense", "depthwise"], ["constant", "input"]))
CHANNELS = 6


def filter_element(o, i, h, w):
    """Works on expressions, where it makes a constant, and on NumPy's indices."""
    return (o * 7 + i * 5 + h * 11 + w * 3 + o * h) % 17 - 8


class Layer:
    """A convolution and a pool, so that one tensor lies between two kernels. Filler lanes hold NaN."""

    def __init__(self, builder, layout, kind, source):
        self.builder, self.layout, self.name = builder, layout, f"{layout}_{kind}_{source}"
        groups = CHANNELS if kind == "depthwise" else 1
        weight_layout = WEIGHT_LAYOUTS[layout][kind == "depthwise"]
        x = np.random.default_rng(0).standard_normal((1, CHANNELS, 5, 4), "float32")
        w = np.fromfunction(filter_element, (CHANNELS, CHANNELS // groups, 3, 3), dtype="float32") / 16
        conv = op.Conv(given(x), w, strides=[2, 1], pads=[1, 1, 1, 0], group=groups)
        graph = Graph(op.MaxPool(conv, kernel_shape=[2, 2]))
        self.expected = packed(onnx_runtime(graph.model)(graph.feeds())[0], layout)

        self.feeds = {}
        image = self.input("x", packed(x, layout))
        if source == "input":
            weight = self.input("w", packed(w, weight_layout))
        else:
            plain = kiln.compute(
                w.shape, lambda o, i, h, w: filter_element(o, i, h, w).astype("float32") / 16
            )
            weight = ops.pack(plain, weight_layout)
        y = ops.conv(image, weight, strides=[2, 1], pads=[(1, 1), (1, 0)], groups=groups, layout=layout)
        builder.output(self.name, ops.max_pool(y, [2, 2], layout=layout))

    def input(self, name, array):
        self.feeds[f"{self.name}_{name}"] = array
        return self.builder.input(f"{self.name}_{name}", array.shape)


def check_layers(combinations, target, precision, runner=run):
    builder = kiln.GraphBuilder()
    layers = [Layer(builder, *combination) for combination in combinations]
    model = kiln.compile(builder, target=target, precision=precision)
    results = runner(model, {name: x for layer in layers for name, x in layer.feeds.items()}, precision)
    for layer, port in zip(layers, model.outputs, strict=True):
        real_lanes = np.where(np.isnan(layer.expected), layer.expected, results[port.name])
        assert_near(real_lanes, layer.expected, precision, layer.name)
    assert "fallback" not in rules_of(model.launches)
    return model


@pytest.mark.parametrize("precision", ["fp32", "mixed", pytest.param("fp16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("source", ["constant", "input"])
def test_every_combination_on_adreno(source, precision):
    combinations = [combination for combination in COMBINATIONS if source in combination]
    model = check_layers(combinations, ADRENO, precision)
    roles = {argument.role for launch in model.launches for argument in launch.arguments}
    assert ("weight" in roles) == (source == "constant")
    assert sum(map(writes_an_image, model.launches)) >= len(combinations)


def test_packed_layers_in_fp16():
    check_layers([("NCHW4c", "dense", "input"), ("NHWC4c", "depthwise", "constant")], ADRENO, "fp16")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "precision"),
    [(DESKTOP, "fp32"), (DESKTOP, "mixed"), (CPU_DEVICE, "fp32"), (CPU_DEVICE, "mixed"), (CUDA, "mixed")],
)
def test_every_combination_in_buffers(gpu, precision):
    check_layers(COMBINATIONS, gpu, precision)


@pytest.mark.slow
def test_every_combination_on_a_real_driver():
    check_layers(COMBINATIONS, ADRENO, "mixed", lambda model, feeds, _: model.run(feeds))


@on(ADRENO, CUDA, slow=(DESKTOP,))
@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_a_stem_reads_a_copy_of_whole_pixels(gpu, precision):
    y = op.Relu(op.Conv(data(1, 3, 65, 64), weights(8, 3, 3, 3), pads=[1] * 4, strides=[2, 2]))
    pixels, stem = check(gpu, y, precision=precision).launches[:2]
    assert pixels.kernel.endswith("pixels")
    assert stem.arguments[0].is_image == (gpu == ADRENO)
