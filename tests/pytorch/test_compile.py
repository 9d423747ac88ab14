"""torch.compile(backend="kiln") behaves as eager mode does."""

import copy
import gc
import subprocess
import sys
import threading
import warnings

import pytest
import torch
from compiled import assert_close, check, strictly
from torch import nn
from torch.nn import functional

from kiln.pytorch import FallbackWarning, _freezing, _runners


@pytest.fixture
def addresses(monkeypatch):
    """Of the tensors that Kiln is given."""
    seen, run = [], _runners.Runner._run_on_cpu
    monkeypatch.setattr(
        _runners.Runner,
        "_run_on_cpu",
        lambda self, feeds: seen.extend(x.data_ptr() for x in feeds) or run(self, feeds),
    )
    return seen


def test_the_back_end_needs_no_import_and_kiln_needs_no_pytorch():
    for program in [
        "import torch; assert torch.compile(lambda x: x + 1, backend='kiln')(torch.ones(())) == 2",
        "import kiln, sys; kiln.compile('examples/digits/digits.onnx'); assert 'torch' not in sys.modules",
    ]:
        subprocess.run([sys.executable, "-c", program], check=True)


LAYOUTS = {
    "transposed": lambda x: x.transpose(1, 3),
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "offset": lambda x: x[1:],
    "expanded": lambda x: x[:, :1].clone().expand(-1, 3, -1, -1),
    "with gaps": lambda x: x[:, :, ::2, 1:],
    "overlapping": lambda x: x.as_strided((2, 3, 4, 5), (1, 1, 1, 1)),
    "negated lazily": lambda x: torch._neg_view(x),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_input_may_have_any_strides(layout, dynamic, addresses):
    def function(x):
        return x * 2 + 1, x.sum(1), x.flatten(1).exp()

    x = LAYOUTS[layout](torch.randn(3, 4, 5, 6))
    actual, expected = strictly(function, dynamic=dynamic)(x), function(x)
    assert_close(actual, expected)
    if layout in ("transposed", "channels last", "offset", "expanded"):
        assert actual[0].stride() == expected[0].stride()
        assert x.data_ptr() in addresses


def test_a_conjugate_keeps_its_sign():
    z = torch.randn(4, 3, dtype=torch.complex64).conj()
    assert_close(strictly(lambda z: (z * z, z.imag + 1))(z), (z * z, z.imag + 1))


def test_results_alias_what_they_do_in_eager_mode():
    def function(x):
        y = x + 1
        return x.t(), y, y[1:, ::2], y.clone(), x.clone()

    x = torch.randn(4, 6)
    actual = strictly(function)(x)
    expected = function(twin := x.clone())
    for results in (actual, expected):
        results[0].mul_(2)
        results[2].zero_()
    assert_close((x, actual), (twin, expected))


def test_a_result_is_an_ordinary_tensor():
    fast = strictly(lambda x: x + 1)
    first, second = fast(torch.zeros(1 << 19)), fast(torch.ones(1 << 19))
    assert first._base is None
    assert (first.resize_(1 << 20)[: 1 << 19] == 1).all()
    assert (second.share_memory_() == 2).all()


def test_inputs_are_written_to():
    def function(a, b):
        a[1:, 2] += b[0, 0]
        b.t().mul_(a)
        return a.sum() + b

    check(function, torch.randn(4, 4), torch.randn(4, 4))


@pytest.mark.parametrize("views", [lambda x: (x, x), lambda x: (x[:3], x[1:]), lambda x: (x, x.t())])
def test_a_write_shows_in_an_input_that_shares_the_memory(views):
    def function(a, b):
        a.add_(1)
        return b * 2

    x = torch.randn(4, 4)
    twin = x.clone()
    assert_close((strictly(function)(*views(x)), x), (function(*views(twin)), twin))


@pytest.mark.parametrize("how", ["index_copy", "slice", "select"])
def test_a_large_cache_is_written_in_place(how, models):
    def step(cache, position, key):
        before = cache[0, 0, 5].sum()
        if how == "index_copy":
            cache.index_copy_(2, position, key * 2)
        elif how == "slice":
            cache[:, :, 5:6] = key * 2
        else:
            cache[:, :, 5] = key[:, :, 0] * 2
        return before, key @ cache.transpose(2, 3)

    cache = torch.randn(1, 4, 1024, 64)
    check(step, cache, torch.tensor([5]), torch.randn(1, 4, 1, 64))
    assert all(port.shape != cache.shape for model in models for port in model.outputs)


def test_a_cache_whose_old_value_is_still_needed_is_not():
    def step(cache, key):
        old = cache.clone()
        cache[3] = key
        return (old + cache).sum(0), old

    check(step, torch.randn(1024, 256), torch.randn(256))


def test_graph_breaks_leave_several_graphs(models):
    def function(x):
        y = x.relu() + 1
        return y @ y if y.sum() > 0 else y

    check(function, torch.randn(64, 64), fullgraph=False)
    assert len(models) == 2


def test_one_model_serves_all_sizes(models):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    fast = strictly(layer, dynamic=True)
    with torch.no_grad():
        for shape in [(2, 7, 32), (3, 40, 32), (5, 2, 32)]:
            x = torch.randn(shape)
            assert_close(fast(x), layer(x))
    assert len(models) == 1


def test_numbers_may_change():
    def function(x, count, shift, factor):
        return x[:count] * factor + shift + torch.arange(count) / x.shape[0] ** 0.5

    fast = strictly(function)
    for length, *numbers in [(9, 3, 1, 0.5), (12, 4, -7, 1.5), (20, 11, -(2**40), -2.0), (20, 2, 5, 1e-3)]:
        x = torch.randn(length)
        assert_close(fast(x, *numbers), function(x, *numbers))


@pytest.mark.parametrize("factor", [2, 1.5])
def test_an_image_of_open_size_is_scaled(factor):
    network = nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.Upsample(scale_factor=factor, mode="bilinear"),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.AdaptiveAvgPool2d(3),
    )
    fast = strictly(network, dynamic=True)
    with torch.no_grad():
        for shape in [(2, 3, 17, 22), (4, 3, 30, 19)]:
            x = torch.randn(shape)
            assert_close(fast(x), network(x))


def test_a_window_that_changes_is_compiled_for_again():
    fast, x, weight = strictly(functional.conv1d), torch.randn(1, 2, 20), torch.randn(3, 2, 3)
    for stride in (2, 3, 4):
        assert_close(fast(x, weight, stride=stride), functional.conv1d(x, weight, stride=stride))


def test_the_data_may_decide_a_size():
    def function(x):
        kept = x[x > 0]
        return kept * 2, torch.zeros(kept.shape[0] + 1) + x.max().item(), x.nonzero()

    fast = strictly(function)
    for x in (torch.randn(5, 3), -torch.rand(5, 3)):
        assert_close(fast(x), function(x))


def test_autocast_keeps_its_types():
    network = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(576, 8), nn.LayerNorm(8)
    ).eval()
    with torch.autocast("cpu"):
        check(network, torch.randn(2, 3, 8, 8), tolerance=3e-2)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float64, torch.uint8, torch.int32, torch.bool]
)
def test_types_are_promoted_as_in_pytorch(dtype):
    def function(x, y):
        return (
            x + y,
            x * x,
            x / 3,
            x > 0.5,
            x == 300,
            x.sum(),
            x.cumsum(0),
            torch.where(y > 1, x, 2),
            x.amax(),
            torch.cat([x, y]),
        )

    check(
        function,
        (torch.rand(37) * 4).to(dtype),
        torch.arange(37),
        tolerance=1e-2 if dtype.itemsize == 2 else 1e-6,
    )


def test_a_linspace_of_integers_is_left_to_pytorch():
    def function(end):
        return [torch.linspace(4.3, last, 50, dtype=torch.int64) + 1 for last in (end, -3)]

    with pytest.warns(FallbackWarning, match="linspace"):
        check(function, torch.tensor(-3.5), strict=False)


def test_whole_powers_are_exact():
    check(
        lambda x, n: (x**n, x**3, 3**n),
        torch.tensor([3, -1, 7, 1, 0, 5]),
        torch.tensor([39, -3, 22, -2, 0, -1]),
    )


def take_a_step(optimizer):
    for weight in optimizer.param_groups[0]["params"]:
        weight.grad = torch.ones_like(weight)
    optimizer.step()


CHANGES = {
    "through data": lambda layer: layer.weight.data.add_(1),
    "through NumPy": lambda layer: layer.weight.detach().numpy().fill(0.5),
    "by new data": lambda layer: setattr(layer.weight, "data", torch.randn(16, 16)),
    "by a new parameter": lambda layer: setattr(layer, "bias", nn.Parameter(torch.randn(16))),
    "by a fused optimiser": lambda layer: take_a_step(torch.optim.SGD(layer.parameters(), 0.5, fused=True)),
    "by loading": lambda layer: layer.load_state_dict(nn.Linear(16, 16).state_dict()),
}


@pytest.mark.parametrize(
    ("change", "freeze"),
    [(change, False) for change in CHANGES]
    + [(change, True) for change in CHANGES if "through" not in change],
)
@torch.no_grad()
def test_a_weight_that_changes_is_seen_by_the_next_call(change, freeze):
    layer, x = nn.Linear(16, 16), torch.randn(3, 16)
    fast = strictly(layer, freeze=freeze)
    for _ in range(3):
        assert_close(fast(x), layer(x))
        CHANGES[change](layer)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_frozen_weights_are_constants_of_their_own_module(mode, models):
    layers, x = [nn.Linear(32, 32) for _ in range(2)], torch.randn(3, 32)
    with mode():
        for layer in layers * 2:
            assert_close(strictly(layer, freeze=True)(x), layer(x))
    assert [len(model.inputs) for model in models] == [1, 1]


@torch.no_grad()
def test_a_buffer_that_the_module_writes_is_not_frozen():
    norm = nn.BatchNorm1d(4)
    twin = copy.deepcopy(norm)
    fast = strictly(twin, freeze=True)
    for x in torch.randn(3, 8, 4):
        assert_close((fast(x), twin.state_dict()), (norm(x), norm.state_dict()))


@torch.no_grad()
def test_statistics_that_eager_mode_updates_are_seen_under_freeze():
    norm = nn.BatchNorm1d(4)
    fast = strictly(norm, freeze=True)
    for x in torch.randn(3, 8, 4):
        norm.train()(x)
        norm.eval()
        assert_close(fast(x), norm(x))


class Accumulator(nn.Module):
    def __init__(self, replaces):
        super().__init__()
        self.replaces = replaces
        self.register_buffer("total", torch.zeros(2, 2))

    def forward(self, x):
        self.total = self.total + x if self.replaces else self.total.add_(x)
        torch._dynamo.graph_break()
        return self.total * 2


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("replaces", [False, True])
def test_a_buffer_that_another_graph_changes_thaws_once(mode, replaces, models):
    with mode():
        fast = strictly(Accumulator(replaces), freeze=True, fullgraph=False)
        assert [fast(torch.ones(2, 2))[0, 0].item() for _ in range(8)] == list(range(2, 18, 2))
    assert len(models) <= 6


@torch.no_grad()
def test_frozen_weights_go_with_their_module():
    strictly(layer := nn.Linear(4, 4), freeze=True)(torch.ones(4))
    gc.collect()
    held = len(_freezing._watched_for_steps())
    del layer
    torch.compiler.reset()
    gc.collect()
    assert len(_freezing._watched_for_steps()) < held


def test_a_forked_child_runs_it():
    program = """
import os, signal, torch
torch.set_num_threads(2)
fast = torch.compile(lambda x: x + 1, backend="kiln")
fast(torch.ones(4))
if os.fork() == 0:
    signal.alarm(60)
    os._exit(fast(torch.ones(4)).tolist() != [2] * 4)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_one_cache_may_be_written_from_another():
    def step(previous, current, places, rows):
        previous.index_copy_(0, places, current[:2])
        current.index_copy_(0, places, rows)
        return previous.sum(0) + current.sum(0)

    check(step, torch.randn(1024, 256), torch.randn(1024, 256), torch.tensor([1, 7]), torch.randn(2, 256))


def test_a_number_wraps_round_in_a_comparison():
    check(lambda x: (x == -1, x.to(torch.int8) < 200), torch.tensor([0, 100, 255], dtype=torch.uint8))


def with_lacking_operators(x):
    inverse = torch.linalg.inv(x @ x.t() + torch.eye(4))
    return inverse.relu() + x.lgamma().t().cos(), x.exp()


def test_what_kiln_lacks_runs_in_pytorch_with_one_warning(models):
    x = torch.rand(4, 4) + 1
    fast = torch.compile(with_lacking_operators, backend="kiln")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_close([fast(x), fast(x)], [with_lacking_operators(x)] * 2)
    [warning] = [str(each.message) for each in caught if each.category is FallbackWarning]
    assert "aten.lgamma" in warning and "aten.linalg_inv_ex" in warning
    assert len(models) == 2


def test_under_strict_it_is_an_error():
    with pytest.raises(Exception, match=r"Kiln lacks .*aten.lgamma, aten.linalg_inv_ex"):
        strictly(with_lacking_operators)(torch.rand(4, 4))


def test_custom_operators_and_conditions_run_in_pytorch():
    @torch.library.custom_op("kiln_tests::bump", mutates_args=["x"])
    def bump(x: torch.Tensor) -> None:
        x.add_(1)

    def function(x):
        y = x * 2
        bump(y)
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, [y]) + 1

    x = torch.randn(5)
    with pytest.warns(FallbackWarning, match="cond"):
        assert_close(torch.compile(function, backend="kiln", fullgraph=True)(x), function(x))


@pytest.mark.parametrize(
    ("function", "bad", "message"),
    [
        (
            lambda index: functional.embedding(index, torch.ones(4, 2)),
            -1,
            "the index -1 is outside the range 0 to 3",
        ),
        (lambda index: torch.ones(4)[index], 4, "the index 4 is outside the range -4 to 3"),
        (lambda index: torch.ones(4).scatter(0, index, 2.0), 9, "the index 9 is outside"),
        (lambda divisor: 7 // divisor, 0, "division by zero"),
    ],
)
def test_bad_data_is_an_error(function, bad, message):
    fast = strictly(function)
    with pytest.raises((IndexError, RuntimeError), match=message):
        fast(torch.tensor([1, bad]))
    assert_close(fast(torch.tensor([1, 2])), function(torch.tensor([1, 2])))


def test_random_numbers_follow_the_seed():
    fast, x = (
        strictly(lambda x: (functional.dropout(x, 0.25), torch.randn_like(x), torch.randn_like(x))),
        torch.ones(100_000),
    )
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(1)
    assert_close(fast(x), first, 0)
    assert not torch.equal(first[0], second[0]) and not torch.equal(first[1], first[2])
    assert_close(first[0].unique(), torch.tensor([0, 4 / 3]))
    assert abs(first[0].mean() - 1) < 0.01 and abs(first[1].std() - 1) < 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"frozen": True}}, "'frozen' is not an option of Kiln's; choose from freeze, strict"),
        ({"options": {"freeze": "no"}}, "'freeze' must be True or False"),
        ({"options": {"precision": "fp8"}}, "'fp8' is not a precision"),
        ({"mode": "max-autotune"}, "the mode 'max-autotune' is Inductor's"),
    ],
)
def test_a_wrong_option_is_named(arguments, message):
    with pytest.raises(Exception, match=message):
        torch.compile(torch.relu, backend="kiln", **arguments)(torch.ones(2))


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_tensors_on_the_cpu_may_be_worked_on_elsewhere(target, cuda, models):
    check(
        nn.Sequential(nn.Conv2d(4, 16, 1), nn.Conv2d(16, 8, 3), nn.Flatten(), nn.Linear(288, 5)),
        torch.randn(2, 4, 8, 8),
        target=target,
    )
    assert models[0].target.startswith(target)


def test_threads_may_call_at_once():
    x = torch.randn(8, 256, 256)
    fast, results = check(lambda x: (x @ x).relu(), x[0]), {}

    def work(number):
        with torch.no_grad():
            results[number] = [fast(x[number].clone()) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number in range(4):
        assert_close(results[number], [(x[number] @ x[number]).relu()] * 20)


@pytest.mark.parametrize("mask", [None, "padding", "causal"])
@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_paths_of_transformers_are_decomposed(mask, norm_first):
    layer = nn.TransformerEncoderLayer(
        16, 2, 32, activation="gelu", batch_first=True, norm_first=norm_first
    ).eval()
    masks = {
        "padding": {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[3], [5]])},
        "causal": {"src_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)},
    }.get(mask, {})
    check(
        lambda x: (layer(x, **masks), layer.self_attn(x, x, x, *masks.values()) if mask != "causal" else 0),
        torch.randn(2, 5, 16),
    )


def test_a_spectrogram_and_complex_rotations_stay_in_kiln():
    def function(x, angles):
        spectrum = torch.stft(x, 32, 8, window=torch.hann_window(32), return_complex=True)
        rotated = torch.view_as_complex(x.view(2, -1, 2)) * torch.polar(torch.ones_like(angles), angles)
        return spectrum.abs() ** 2, torch.view_as_real(rotated).flatten(1)

    check(function, torch.randn(2, 100), torch.randn(50))
