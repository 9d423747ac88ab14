"""Compares what torch.compile gives with what eager mode does."""

import copy

import torch
from torch.utils._pytree import tree_leaves


def strictly(function, *, dynamic=None, fullgraph=True, **options):
    return torch.compile(
        function, backend="kiln", dynamic=dynamic, fullgraph=fullgraph, options={"strict": True, **options}
    )


def assert_close(actual, expected, tolerance=1e-5):
    """Within a share of each tensor's largest value."""
    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if (
            isinstance(want, torch.Tensor)
            and want.numel()
            and (want.is_floating_point() or want.is_complex())
        ):
            scale = float(want.detach().abs().nan_to_num(0, 0, 0).max())
            torch.testing.assert_close(got, want, rtol=0, atol=tolerance * scale, equal_nan=True)
        else:
            torch.testing.assert_close(got, want, rtol=0, atol=0)


def check(function, *inputs, tolerance=1e-5, **options):
    """The results, and what becomes of the inputs. Returns the compiled function."""
    fast = strictly(function, **options)
    own, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    with torch.no_grad():
        assert_close(fast(*own), function(*theirs), tolerance)
    assert_close(own, theirs, tolerance)
    return fast


def results_and_gradients(call, module, inputs):
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    module.zero_grad()
    result = tree_leaves(call(*inputs))[0]
    result.backward(torch.arange(result.numel()).sin().view(result.shape).to(result.dtype))
    gradients = [x.grad for x in (*inputs, *module.parameters())]
    # One that should be zero, as of a bias before a norm, is all rounding. So they share one scale.
    joined = torch.cat([gradient.flatten() for gradient in gradients if gradient is not None])
    return result, joined, [gradient is None for gradient in gradients], list(module.buffers())


def check_training(module, *batches, tolerance=2e-5, **options):
    twin = copy.deepcopy(module)
    fast = strictly(twin, **options)
    for inputs in batches:
        inputs = inputs if isinstance(inputs, tuple) else (inputs,)
        assert_close(
            results_and_gradients(fast, twin, inputs),
            results_and_gradients(module, module, inputs),
            tolerance,
        )
