"""The smallest member of each of torchvision's classification families, with seeded weights."""

import pytest
from exported import EXPORTERS, assert_agrees, export

pytestmark = pytest.mark.slow

PLAIN = {"aux_logits": False, "init_weights": False}
FAMILIES = {
    "alexnet": {},
    "convnext_tiny": {},
    "densenet121": {},
    "efficientnet_b0": {},
    "efficientnet_v2_s": {},
    "googlenet": PLAIN,
    "inception_v3": PLAIN,
    "maxvit_t": {},
    "mnasnet0_5": {},
    "mobilenet_v2": {},
    "mobilenet_v3_small": {},
    "regnet_x_400mf": {},
    "regnet_y_400mf": {},
    "resnet18": {},
    "resnext50_32x4d": {},
    "shufflenet_v2_x0_5": {},
    "squeezenet1_1": {},
    "swin_t": {},
    "swin_v2_t": {},
    "vgg11": {},
    "vit_b_32": {},
    "wide_resnet50_2": {},
}


def build(name):
    """As they are initialised, many of these networks ignore their input or have layers that are zero."""
    import torch
    import torchvision

    def pictures(count):
        coarse = torch.randn(count, 3, 12, 12) + torch.randn(count, 3, 1, 1)
        return torch.nn.functional.interpolate(coarse, 299 if name == "inception_v3" else 224, mode="bicubic")

    network = torchvision.models.get_model(name, **FAMILIES[name]).eval()
    for label, parameter in network.named_parameters():
        if parameter.dim() == 1 or "layer_scale" in label or not parameter.any():
            parameter += 0.05 * torch.randn_like(parameter)
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        # With most units active, rounding errors do not grow from layer to layer.
        norm.bias += 1
        norm.momentum = 1.0
        norm.train()
    if norms:
        network(pictures(3))
    return network, {"image": pictures(1)}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_family(name, exporter):
    assert_agrees(*export(name, exporter, lambda: build(name)))


def test_no_family_is_left_out():
    import torchvision

    def files_of(names):
        return {torchvision.models.get_model_builder(name).__module__ for name in names}

    assert files_of(FAMILIES) == files_of(torchvision.models.list_models(torchvision.models))
