"""Which tensors are images, how they are cut, and the networks that stay in them."""

import re

import numpy as np
import pytest
from emitted import emit
from gpu_checks import ADRENO, CPU_DEVICE, DESKTOP, adreno, check, launches_of, rules_of, run, writes_an_image
from graphs import Graph, data, op, weights
from programs import raises

import kiln

SCOPES = ["texture_activation", "texture_nhwc", "texture_weight"]


def pointwise(x, inputs, outputs):
    return op.Conv(x, weights(outputs, inputs, 1, 1))


@pytest.mark.parametrize(
    ("width", "height", "scope"),
    [(15, 6, "texture_nhwc"), (5, 18, "texture_activation"), (45, 2, "texture_weight"), (14, 5, None)],
)
def test_the_limits_choose_the_scope(width, height, scope):
    """The tensor is 2 x 3 x 5 pixels of 3 texels. Each cut fits exactly."""
    y = pointwise(op.Relu(pointwise(data(2, 3, 3, 5), 3, 10)), 10, 2)
    target = adreno(width, height)
    written = re.findall(r"-> \S*relu\S*: \S+.*? (texture_\w+)", emit("graph", y, target=target))
    assert written == ([scope] if scope else [])
    assert writes_an_image(launches_of(check(target, y), "relu")[0]) == (scope is not None)


def through_a_texture(scope, shape=(2, 3, 2, 5, 4), dtype="float32"):
    """Two kernels with a thread for each texel, of which the second reads the first's result backwards."""
    a = kiln.placeholder(shape, name="a")
    b = kiln.compute(shape, lambda n, c, h, w, lane: (a[n, c, h, w, lane] * 2).astype(dtype), name="b")
    c = kiln.compute(shape, lambda n, c, h, w, lane: b[n, 2 - c, h, 4 - w, lane].astype("float32"), name="c")
    s = kiln.Schedule([a], [c])
    for block in ("b", "c"):
        *texels, lanes = s.get_loops(block)
        groups, threads = s.split(s.fuse(*texels), [None, 16])
        s.bind(groups, "blockIdx.x")
        s.bind(threads, "threadIdx.x")
        if shape[-1] == 4:
            s.vectorize(lanes)
    s.set_scope("b", scope)
    return s


@pytest.mark.parametrize(
    ("scope", "dtype", "width", "height"),
    [(SCOPES[0], "float32", 5, 12), (SCOPES[1], "float16", 10, 6), (SCOPES[2], "float32", 30, 2)],
)
def test_a_scope_that_is_set_by_hand(scope, dtype, width, height):
    s = through_a_texture(scope, dtype=dtype)
    model = kiln.build(s, target=adreno(width, height))
    assert [[x.is_image for x in launch.arguments] for launch in model.launches] == [
        [False, True],
        [True, False],
    ]
    a = np.arange(240, dtype="float32").reshape(2, 3, 2, 5, 4)
    np.testing.assert_array_equal(run(model, {"a": a})["c"], 2 * a[:, ::-1, :, ::-1])
    for smaller in (adreno(width - 1, height), adreno(width, height - 1)):
        with raises(f"'b' is a texture of {width} x {height} texels, but the target allows"):
            kiln.build(s, target=smaller)


def test_textures_that_cannot_be():
    with raises("'b' is a texture, so it must be float32 or float16, and its last extent 4"):
        kiln.build(through_a_texture(SCOPES[0], shape=(2, 3, 2, 5, 3)), target=ADRENO)
    with raises("'b' is a texture, so it must be float32 or float16"):
        kiln.build(through_a_texture(SCOPES[0], dtype="int32"), target=ADRENO)
    for target in (DESKTOP, "cuda:arch=sm_90"):
        with raises("'b' is a texture, which this target does not have"):
            kiln.build(through_a_texture(SCOPES[0]), target=target)


def test_on_a_cpu_a_texture_is_plain_memory():
    a = np.arange(240, dtype="float32").reshape(2, 3, 2, 5, 4)
    np.testing.assert_array_equal(
        kiln.build(through_a_texture(SCOPES[1])).run({"a": a})["c"], 2 * a[:, ::-1, :, ::-1]
    )


def test_the_layout_carries_through_a_network():
    x = op.Relu(pointwise(data(1, 3, 4, 5), 3, 6))
    pooled = op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    grown = op.Resize(pointwise(pooled, 6, 5), None, None, [1, 5, 4, 5], mode="linear")
    joined = op.Pad(op.Concat(x, grown, axis=1), [0, 0, 1, 0, 0, 0, 0, 1], mode="reflect")
    model = check(ADRENO, pointwise(op.Sigmoid(joined), 11, 2))
    between = [x for launch in model.launches[:-1] for x in launch.arguments if x.role == "activation"]
    assert between
    assert all(x.is_image for x in between)


def tensorflow(layer, x, *operands, **attributes):
    """A converter keeps the tensors NHWC, and transposes them around each operator that needs NCHW."""
    y = layer(op.Transpose(x, perm=[0, 3, 1, 2]), *operands, **attributes)
    return op.Transpose(y, perm=[0, 2, 3, 1])


@pytest.mark.parametrize("gpu", [ADRENO, DESKTOP])
def test_an_nhwc_network_pays_for_no_transpose(gpu):
    x = op.Relu(tensorflow(op.Conv, data(1, 5, 6, 3), weights(6, 3, 3, 3), weights(6), pads=[0, 0, 1, 1]))
    y = op.Clip(tensorflow(op.Conv, x, weights(6, 1, 3, 3), group=6, pads=[1, 1, 1, 1]), 0.0, 6.0)
    y = op.Add(op.Add(tensorflow(op.Conv, y, weights(6, 6, 1, 1)), weights(6)), x)
    y = tensorflow(op.MaxPool, y, kernel_shape=[2, 2])
    model = check(gpu, tensorflow(op.Conv, y, weights(5, 6, 1, 1)))
    product = "register-tiles" if gpu == ADRENO else "shared-tiles"
    assert [launch.rules for launch in model.launches] == [
        [product],
        ["window"],
        [product],
        ["window"],
        [product],
    ]
    assert all(writes_an_image(launch) == (gpu == ADRENO) for launch in model.launches[:-1])


def winograd(inputs, outputs, height, width):
    x = op.Relu(pointwise(data(1, 2, height, width), 2, inputs))
    y = op.Relu(op.Conv(x, weights(outputs, inputs, 3, 3), weights(outputs), pads=[1, 1, 1, 1]))
    return pointwise(y, outputs, 2)


def assert_is_winograd(model):
    transforms = [launch.rules for launch in model.launches if "transform" in launch.rules[0]]
    assert transforms == [["transform"], ["guarded-transform"]]


def test_winograd():
    model = check(ADRENO, winograd(57, 55, 10, 12))
    assert_is_winograd(model)
    guard = ("levels", "windows", "weakest", "unsafe")
    assert all(writes_an_image(launch) for launch in model.launches[:-2] if not launch.kernel.endswith(guard))


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "precision"), [(ADRENO, "mixed"), (CPU_DEVICE, "fp32")])
def test_winograd_with_partial_tiles(gpu, precision):
    y = winograd(97, 99, 13, 15)
    assert_is_winograd(check(gpu, y, precision=precision, runner=lambda model, feeds, _: model.run(feeds)))


def test_sums_in_float16_have_too_few_digits_for_winograd():
    model = kiln.compile(Graph(winograd(57, 55, 10, 12)).model, target=ADRENO, precision="fp16")
    assert "transform" not in rules_of(model.launches)
