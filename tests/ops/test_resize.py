import numpy as np
import pytest
from graphs import Graph, assert_close, check, data, each, given, onnx_runtime, op
from onnx import TensorProto

import kiln

ALIGNMENTS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("alignment", ALIGNMENTS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_modes(mode, alignment):
    x = data(1, 2, 7, 17)
    attributes = {"mode": mode, "coordinate_transformation_mode": alignment}
    check(
        op.Resize(x, None, [1, 1, 2, 1.7], **attributes),
        op.Resize(x, None, None, [1, 2, 3, 40], **attributes),
    )


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("alignment", ["half_pixel", "asymmetric"])
def test_rounding(alignment, rounding):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": alignment}
    check(op.Resize(data(1, 2, 8, 7, dtype="int32"), None, [1, 1, 0.5, 2], **attributes))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_whole_scales(rounding):
    y = op.Resize(data(1, 2, "h", "w"), None, [1.0, 1.0, 2.0, 3.0], mode="nearest", nearest_mode=rounding)
    check(y, sizes=each(h=[1, 5], w=[4, 23]))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialias(mode):
    check(op.Resize(data(1, 2, 17, 77), None, None, [1, 2, 7, 17], mode=mode, antialias=1, exclude_outside=1))


def test_region_of_interest():
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    region = [0, 0, 0.2, -0.3, 1, 1, 0.9, 1.2]
    check(op.Resize(data(1, 2, 7, 17), region, None, [1, 2, 3, 7], mode="linear", **attributes))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    check(op.Resize(data(1, 2, 7, 17), None, None, [10, 10], axes=[2, 3], keep_aspect_ratio_policy=policy))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(mode):
    x = data(1, 2, 7, 10)
    check(op.Upsample(x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode), opset=7)
    check(op.Upsample(x, [1.0, 1, 3, 2], mode=mode), opset=9)
    check(op.Resize(x, [1, 1, 2.5, 0.6], mode=mode), opset=10)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_symbolic_image(mode):
    x = data(1, 2, "h", "w")
    outputs = op.Resize(x, None, [1, 1, 2, 0.5], mode=mode), op.Resize(x, None, None, [1, 2, 5, 9], mode=mode)
    check(*outputs, sizes=each(h=[1, 7, 17], w=[2, 17, 6]))


@pytest.mark.parametrize("scale", [0.7, 1 / 3, 1.3, 2.1])
def test_any_scale_of_a_symbolic_extent(scale):
    # Among them are the sizes whose product with the scale is rounded up to a whole number.
    model = Graph(op.Resize(data(1, 1, "w"), None, [1, 1, scale])).model
    compiled, reference = kiln.compile(model), onnx_runtime(model)
    for width in range(3, 200):
        feeds = {"x0": np.zeros((1, 1, width), "float32")}
        assert_close(compiled.run(feeds).values(), reference(feeds))


def test_antialias_of_a_symbolic_image():
    resized = op.Resize(
        data(1, 2, "h", 9), None, None, [1, 2, 5, 4], mode="linear", antialias=1, exclude_outside=1
    )
    check(resized, sizes=each(h=[2, 5, 23]))


def test_integers_are_rounded_and_saturate():
    x = given([[0, 0, 255, 255, 7, 90]], "uint8")
    exact = op.Resize(op.Cast(x, to=TensorProto.FLOAT), None, [1.0, 3], mode="cubic")
    expected = onnx_runtime(Graph(exact).model)(Graph(exact).feeds())[0].round().clip(0, 255).astype("uint8")
    check(op.Resize(x, None, [1.0, 3], mode="cubic"), oracle=lambda _: [expected])


def test_tensorflow_nearest():
    unused = np.zeros(0, "float32")
    mode = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    check(op.Resize(data(1, 2, 7, 10), unused, [1, 1, 2.5, 0.6], **mode), opset=11)
