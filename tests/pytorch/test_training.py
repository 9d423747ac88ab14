"""The backward graph."""

import copy
import importlib.util
from pathlib import Path

import numpy
import pytest
import torch
from compiled import assert_close, check_training, strictly
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from kiln.pytorch import FallbackWarning

CONVOLUTIONS = {
    "3 x 3": lambda: nn.Conv2d(16, 32, 3, padding=1),
    "strided": lambda: nn.Conv2d(16, 24, 3, 2, 1),
    "pointwise": lambda: nn.Conv2d(16, 136, 1),
    "pointwise and strided": lambda: nn.Conv2d(16, 32, 1, 2),
    "dilated": lambda: nn.Conv2d(16, 8, (3, 2), (1, 2), 2, (2, 3)),
    "grouped": lambda: nn.Conv2d(16, 24, 3, groups=4),
    "depthwise": lambda: nn.Conv2d(16, 16, 5, 2, 2, groups=16),
    "with a norm of its weight": lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(16, 8, 3)),
    "transposed": lambda: nn.ConvTranspose2d(16, 20, 3, 2, 1, 1, groups=2),
}


class Apply(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_the_gradients_of_a_convolution(kind):
    check_training(CONVOLUTIONS[kind](), torch.randn(3, 16, 18, 21))


def test_they_are_contractions_that_the_rules_take(models):
    check_training(nn.Conv2d(32, 32, 3, padding=1), torch.randn(4, 32, 48, 48))
    _, backward = ([launch.rules for launch in model.launches] for model in models)
    assert sum("matmul" in used for used in backward) == 2
    assert not any("fallback" in used for used in backward)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_network_of_images_with_its_running_statistics(dynamic):
    network = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)),
        *(
            nn.Conv2d(16, 32, 3, 2),
            nn.GroupNorm(4, 32),
            nn.SiLU(),
            nn.Upsample(scale_factor=2),
            nn.AvgPool2d(2),
        ),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, 5)),
    )
    check_training(
        network, torch.randn(4, 3, 20, 22), torch.randn(5, 3, 24, 26), dynamic=dynamic, tolerance=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True},
        {"attn_mask": torch.arange(9) < torch.tensor([[4]] * 8 + [[0]])},
        {"scale": 0.7, "enable_gqa": True},
    ],
)
def test_the_gradients_of_attention(options):
    shared = 2 if "enable_gqa" in options else 4
    attend = Apply(lambda *operands: functional.scaled_dot_product_attention(*operands, **options))
    check_training(
        attend, (torch.randn(2, 4, 9, 16), torch.randn(2, shared, 9, 16), torch.randn(2, shared, 9, 16))
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_language_model_with_its_loss(dynamic):
    def loss(embedding, layer, tokens):
        logits = layer(embedding(tokens)) @ embedding.weight.t()
        return functional.cross_entropy(logits.flatten(0, 1), tokens.roll(1, 1).flatten(), ignore_index=3)

    layers = nn.Embedding(50, 32, padding_idx=1), nn.TransformerEncoderLayer(32, 4, 64, 0, batch_first=True)
    check_training(
        Apply(loss, *layers), torch.randint(50, (3, 60)), torch.randint(50, (4, 11)), dynamic=dynamic
    )


@pytest.mark.parametrize("parts", [lambda y: [y], lambda y: [y[:, 0], y[:, 1:]]], ids=["whole", "views"])
def test_a_weight_behind_an_unused_result_gets_no_gradient(parts):
    network = Apply(
        lambda body, head, x: (y := body(x).relu(), *parts(head(y))), nn.Linear(4, 4), nn.Linear(4, 2)
    )
    fast = strictly(network)
    for used, gets_one in [(0, False), (1, True), (0, False), (-1, True)]:
        network.zero_grad()
        (fast(torch.randn(3, 4))[used] * 0).sum().backward()
        assert [layer.weight.grad is not None for layer in network.layers] == [True, gets_one]


def with_an_infinite_slope(y):
    return (y - y.detach()).sqrt()


def two_results(body, head, x, _):
    y = body(x)
    return y.tanh(), with_an_infinite_slope(head(y))


def two_halves(body, head, x, _):
    left, right = body(x).chunk(2, 1)
    return left.tanh(), with_an_infinite_slope(right), head(x)


def written_to_an_input(body, head, x, store):
    y = body(x)
    store.copy_(with_an_infinite_slope(head(y)))
    return (y.tanh(),)


def only_written_to_inputs(body, head, x, store):
    y = body(x.clone())
    store.add_(with_an_infinite_slope(head(y)))
    x.copy_(y)
    return ()


class Entangle(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 2, x * 3

    @staticmethod
    def backward(_, first, second):
        return first * (second + 1).exp()


def through_a_custom_function(body, head, x, _):
    first, second = Entangle.apply(body(x))
    return first, with_an_infinite_slope(head(second))


def before_a_graph_break(body, head, x, _):
    y = with_an_infinite_slope(head(x))
    torch._dynamo.graph_break()
    return body(x), y * 2


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        two_results,
        two_halves,
        written_to_an_input,
        only_written_to_inputs,
        through_a_custom_function,
        before_a_graph_break,
    ],
)
def test_an_unused_result_adds_nothing_to_any_gradient(function, dynamic):
    network = Apply(function, nn.Linear(4, 4), nn.Linear(4, 4))
    data = torch.randn(3, 4)

    def gradients(call, uses_all):
        network.zero_grad()
        x, store = data.clone(), torch.zeros(5, 4)[1:4]
        results = [*call(x, store), x, store]
        used = [result for result in results if result.requires_grad]
        sum(result.sum() for result in (used if uses_all else used[:1])).backward()
        return [weight.grad for weight in network.parameters()]

    fast = strictly(network, dynamic=dynamic, fullgraph=function is not before_a_graph_break)
    for uses_all in (False, True, False):
        assert_close(gradients(fast, uses_all), gradients(network, uses_all))


def test_an_unused_result_of_images():
    def heads(body, norm, head, x):
        y = norm(body(x))
        return functional.max_pool2d(y, 2), with_an_infinite_slope(head(y.relu()))

    network = Apply(heads, nn.Conv2d(2, 16, 3), nn.BatchNorm2d(16), nn.Conv2d(16, 4, 3))
    check_training(network, torch.randn(2, 2, 8, 8), torch.randn(3, 2, 10, 10))


def test_nothing_is_computed_for_an_unused_result(models):
    x, weight = torch.randn(64, 64, requires_grad=True), torch.randn(64, 64)
    fast = strictly(lambda x: (x.tanh(), x @ weight))
    for _ in range(2):
        fast(x)[0].sum().backward()
    _, backward = models
    assert [launch.factor_type for launch in backward.launches] == [""]


def test_each_call_has_its_own_unused_results():
    network = Apply(lambda a, b, x: (a(x).tanh(), b(x).exp()), nn.Linear(4, 4), nn.Linear(4, 4))
    x, gradients = torch.randn(3, 4), []
    for call in (network, strictly(network)):
        network.zero_grad()
        call(call(x)[0])[1].sum().backward()
        gradients.append([weight.grad for weight in network.parameters()])
    assert_close(*gradients)


def test_what_is_saved_outlasts_later_calls():
    network = nn.Sequential(nn.Conv2d(2, 16, 3), nn.Tanh(), nn.Conv2d(16, 4, 3))
    twin, batches = copy.deepcopy(network), torch.randn(3, 2, 2, 8, 8)
    for call in (network, strictly(twin)):
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda x: x):
            first = call(batches[0])
        sum((call(x) * first).sum() for x in batches[1:]).backward()
    assert_close([x.grad for x in twin.parameters()], [x.grad for x in network.parameters()])


def test_pytorch_reads_a_saved_image_in_the_traced_layout():
    network = Apply(lambda conv, x: conv(x).exp().lgamma().flatten(1).cummax(1)[0], nn.Conv2d(2, 16, 3))
    with pytest.warns(FallbackWarning, match="aten.digamma"):
        check_training(network, torch.randn(2, 2, 8, 8), strict=False)


def test_checkpoints_and_autocast():
    network = Apply(
        lambda a, b, x: b(checkpoint(lambda y: a(y).tanh(), x, use_reentrant=False)),
        nn.Linear(8, 32),
        nn.Linear(32, 3),
    )
    check_training(network, torch.randn(5, 8))
    with torch.autocast("cpu"):
        check_training(network, torch.randn(5, 8), tolerance=3e-2)


def test_dropout_has_one_mask_in_both_passes():
    x = torch.ones(1000, requires_grad=True)
    y = strictly(lambda x: functional.dropout(x, 0.5))(x)
    y.sum().backward()
    assert torch.equal(x.grad, y) and 400 < y.count_nonzero() < 600


def test_an_optimiser_s_step_compiles():
    networks = [layer := nn.Linear(6, 6), copy.deepcopy(layer)]
    # Dynamo traces a form of the step that has float32 where eager mode has Python's floats.
    for network, wrap in zip(
        networks,
        [torch.compile(backend="aot_eager"), lambda step: strictly(step, fullgraph=False)],
        strict=True,
    ):
        step = wrap(torch.optim.AdamW(network.parameters(), 0.1).step)
        for _ in range(3):
            network(torch.eye(6)).square().sum().backward()
            step()
    assert_close(*(network.state_dict() for network in networks))


def test_the_digits_network_trains_to_the_same_loss(monkeypatch):
    spec = importlib.util.spec_from_file_location(
        "train", Path(__file__).parents[2] / "examples/digits/train.py"
    )
    digits = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(digits)
    images, labels = digits.make_examples(1500, numpy.random.default_rng(0))
    losses = []
    for prepare in (lambda network: network, strictly):
        torch.manual_seed(0)
        network = digits.train(images, labels, prepare)
        losses.append(functional.nll_loss(network(images).log(), labels).item())
    print("the losses in eager mode and through Kiln:", losses)
    assert losses[0] < 0.2
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


def test_a_hook_that_changes_a_saved_tensor_s_type_is_an_error():
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.half, lambda x: x):
        y = strictly(torch.exp)(torch.ones(4, requires_grad=True))
    with pytest.raises(RuntimeError, match=r"traced as torch\.float32 came as torch\.float16"):
        y.sum().backward()


def test_a_gradient_may_be_zeros_without_memory():
    x = torch.randn(4, requires_grad=True)
    torch.sgn(strictly(torch.exp)(x)).sum().backward()
    assert x.grad.tolist() == [0] * 4
