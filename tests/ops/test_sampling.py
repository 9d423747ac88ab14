import numpy as np
import pytest
from graphs import check, data, each, given, op


@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, border):
    x, grid = data(2, 3, 7, 5), data(2, 4, 17, 2, between=(-2.5, 2.5))
    check(*(op.GridSample(x, grid, mode=mode, padding_mode=border, align_corners=align) for align in (0, 1)))


def test_grid_sample_of_a_symbolic_volume():
    sampled = op.GridSample(data("n", 2, 3, "h", 5), data("n", 2, "m", 3, 3, between=(-1.2, 1.2)))
    check(sampled, sizes=each(n=[1, 2], h=[1, 7], m=[5, 1]))


def test_far_and_infinite_points_read_the_border():
    x, grid = data(1, 1, 3), given([[[-np.inf], [-1e30], [1e30], [np.inf]]])
    samples = [op.GridSample(x, grid, padding_mode=border) for border in ("zeros", "border")]
    check(*samples, oracle=lambda x, _: [np.zeros((1, 1, 4), "float32"), x[..., [0, 0, 2, 2]]])


@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(align):
    plane = op.AffineGrid(data(2, 2, 3), [2, 3, 7, 4], align_corners=align)
    check(plane, op.AffineGrid(data(1, 3, 4), [1, 1, 2, 3, 5], align_corners=align))


BOXES = [
    [1, 2, 9, 7.5],
    [-4, -3, 3, 2],
    [8, 5, 30, 20],
    [3, 3, 3, 3],
    [-200, -150, 300, 400],
    [40, 40, 50, 50],
]


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize(("mode", "alignment"), [("avg", "half_pixel"), ("max", "output_half_pixel")])
def test_roi_align(mode, alignment, samples):
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75, "sampling_ratio": samples}
    operands = data(2, 3, 7, 10), given(BOXES), given([0, 1, 1, 0, 1, 0])
    check(op.RoiAlign(*operands, mode=mode, coordinate_transformation_mode=alignment, **attributes))


def test_roi_align_of_any_number_of_boxes():
    operands = data(1, 2, "h", 9), data("n", 4, between=(0, 8)), data("n", dtype="int64", between=(0, 1))
    check(op.RoiAlign(*operands, output_height=2), opset=10, sizes=each(n=[0, 1, 7], h=[3, 1, 9]))


def test_a_huge_box_takes_no_longer_than_the_image():
    pooled = op.RoiAlign(data(1, 1, 4, 4), given([[-1e12, -1e12, 1e12, 1e12]]), given([0]))
    check(pooled, oracle=lambda *_: [np.zeros((1, 1, 1, 1), "float32")])


def test_max_roi_pool():
    boxes = given([[n % 2, *box] for n, box in enumerate(BOXES)])
    check(op.MaxRoiPool(data(2, 3, 7, 10), boxes, pooled_shape=[2, 3], spatial_scale=0.5))


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3)])
def test_deform_conv(groups, offset_groups):
    x, weight = data("n", 6, 7, 8), data(4, 6 // groups, 3, 2)
    offsets, mask = data("n", offset_groups * 12, 4, 7), data("n", offset_groups * 6, 4, 7)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    y = op.DeformConv(x, weight, offsets, data(4), mask, group=groups, offset_group=offset_groups, **window)
    check(y, sizes=each(n=[2]))


def test_col2im():
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    check(op.Col2Im(data("n", 18, 28), [7, 8], [3, 2], **window), sizes=each(n=[1, 2]))
    overlapping = op.Col2Im(given([[[True, False], [True, False]]]), [1, 3], [1, 2])
    check(overlapping, oracle=lambda _: [np.array([[[[True, True, False]]]])])
