"""Graphs of CUDA tensors. PyTorch does not run on Kiln's emulator, so they are traced with tensors that have
no data, and their models are run on the emulator from host memory."""

import numpy as np
import pytest
import torch
from compiled import assert_close
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import kiln
from kiln.pytorch._host import Boundary, HostProgram
from kiln.pytorch._placement import lacking_in
from kiln.pytorch._segment import Options

aten = torch.ops.aten


def flash(q, k, v, gradient):
    out, total, starts, key_starts, queries, keys, seed, offset, _ = aten._scaled_dot_product_flash_attention(
        q, k, v, 0.0, True
    )
    rest = (starts, key_starts, queries, keys, 0.0, True, seed, offset)
    return out, *aten._scaled_dot_product_flash_attention_backward(gradient, q, k, v, out, total, *rest)


def efficient(q, k, v, gradient):
    out, total, seed, offset = aten._scaled_dot_product_efficient_attention(q, k, v, None, True, 0.0, True)
    rest = (seed, offset, 0.0, [True, True, True, False], True)
    return out, *aten._scaled_dot_product_efficient_attention_backward(
        gradient, q, k, v, None, out, total, *rest
    )[:3]


def cudnn(q, k, v, gradient):
    out, total, starts, key_starts, queries, keys, seed, offset, _ = aten._scaled_dot_product_cudnn_attention(
        q, k, v, None, True, 0.0, True
    )
    rest = (seed, offset, None, starts, key_starts, queries, keys, 0.0, True)
    return out, *aten._scaled_dot_product_cudnn_attention_backward(gradient, q, k, v, out, total, *rest)


@pytest.mark.parametrize("form", [flash, efficient, cudnn])
def test_each_form_of_attention_and_its_gradients(form, cuda):
    *operands, gradient = tensors = [torch.randn(2, 2, 12, 16) for _ in range(4)]
    with FakeTensorMode():
        module = make_fx(form)(*(torch.empty(x.shape, device="cuda:0") for x in tensors))
    module.graph.eliminate_dead_code()
    assert lacking_in(module.graph) == {}
    [segment] = HostProgram(module, (), Boundary(), Options()).segments
    assert segment.device.type == "cuda"

    model = kiln.compile(segment.translate().graph, target=cuda)
    by_name = dict(
        zip((node.name for node in module.graph.find_nodes(op="placeholder")), tensors, strict=True)
    )
    stored = model.run({name: x.numpy() for name, x in by_name.items()}).values()
    actual = [
        torch.from_numpy(np.transpose(y, port.layout.inverse))
        for y, port in zip(stored, segment.outputs, strict=True)
    ]

    out = functional.scaled_dot_product_attention(*(x.requires_grad_() for x in operands), is_causal=True)
    assert_close(actual, [out, *torch.autograd.grad(out, operands, gradient)])
