"""torchvision's detectors on a small backbone: their heads are loops, branches and sizes from data."""

import pytest
from exported import export
from graphs import assert_close, onnx_runtime
from onnx import load

import kiln

pytestmark = pytest.mark.slow


def build(name):
    import torch
    from torchvision.models import detection
    from torchvision.ops import MultiScaleRoIAlign

    backbone = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 8, 8), torch.nn.ReLU(), torch.nn.Conv2d(8, 16, 3, 2, 1)
    )
    backbone.out_channels = 16
    heads = {
        "FasterRCNN": {},
        "MaskRCNN": {"mask_roi_pool": MultiScaleRoIAlign(["0"], 4, 2)},
        "KeypointRCNN": {
            "keypoint_roi_pool": MultiScaleRoIAlign(["0"], 2, 2),
            "keypoint_head": torch.nn.Conv2d(16, 512, 1),
            "num_keypoints": 3,
        },
    }
    network = getattr(detection, name)(
        backbone,
        num_classes=2,
        min_size=128,
        max_size=200,
        rpn_anchor_generator=detection.rpn.AnchorGenerator([[32, 64]], [[0.5, 1.0]]),
        rpn_post_nms_top_n_test=30,
        box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
        box_detections_per_img=5,
        **heads[name],
    )
    return network, {"images": torch.rand(1, 3, 100, 120)}


@pytest.mark.parametrize("name", ["FasterRCNN", "MaskRCNN", "KeypointRCNN"])
def test_detector(name):
    path, feeds = export(name, "torchscript", lambda: build(name))
    expected = onnx_runtime(load(path))(feeds)
    assert len(expected[0]) == 5
    assert_close(kiln.compile(path).run(feeds).values(), expected, tolerance=(1e-4, 1e-4))
