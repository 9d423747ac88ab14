"""kiln.compile of an exported program gives an ordinary model."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from compiled import assert_close
from pages import follow, output_of
from torch import nn
from torch.export import Dim, export

import kiln
from kiln.pytorch._decompositions import decompositions


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y=None):
        return self.function(x) if y is None else self.function(x, y)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2))
        self.mixer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, image):
        tokens = self.mixer(self.body(image).flatten(2).transpose(1, 2))
        return {"tokens": tokens, "pooled": tokens.mean(1)}


def run(model, **feeds):
    return {
        name: torch.from_numpy(y)
        for name, y in model.run({name: np.asarray(x) for name, x in feeds.items()}).items()
    }


@pytest.fixture(scope="module")
def network():
    return Network().eval()


@pytest.fixture(scope="module")
def program(network):
    sizes = {0: Dim("batch", max=64), 2: Dim.DYNAMIC}
    return export(network, (torch.randn(2, 3, 16, 12),), dynamic_shapes={"image": sizes})


@pytest.fixture(scope="module")
def file(program, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "network.pt2"
    torch.export.save(program, path)
    return path


@pytest.mark.parametrize("where", ["cpu", "opencl", "adreno", "cuda"])
def test_it_runs_at_any_size_on_every_target(network, program, where, cuda):
    model = kiln.compile(program, target=where)
    assert model.inputs[0].shape == ("image_0", 3, "image_2", 12)
    assert model.dims["image_0"] == (0, 64)
    for shape in [(2, 3, 16, 12), (3, 3, 27, 12)]:
        image = torch.randn(shape)
        assert_close(run(model, image=image), network(image))


def test_a_batch_may_be_one(network):
    model = kiln.compile(export(network, (torch.randn(2, 3, 8, 8),), dynamic_shapes=[{0: Dim("batch")}]))
    assert_close(run(model, image=(image := torch.randn(1, 3, 8, 8))), network(image))


def test_the_saved_model_needs_no_pytorch(network, file, tmp_path):
    kiln.compile(file).save(tmp_path / "network.kiln")
    np.save(tmp_path / "image.npy", image := torch.randn(3, 3, 20, 12))
    output_of(
        "build/kiln",
        "run",
        tmp_path / "network.kiln",
        "-i",
        f"image={tmp_path}/image.npy",
        "-o",
        tmp_path / "out.npz",
    )
    assert_close(
        {name: torch.from_numpy(y) for name, y in np.load(tmp_path / "out.npz").items()}, network(image)
    )


@pytest.mark.parametrize(
    ("command", "expected"), [("check", "agrees with the interpreter"), ("profile", "convolution")]
)
def test_the_command_takes_the_file(file, command, expected):
    assert expected in output_of(sys.executable, "-m", "kiln", command, file, "--shape", "image=2x3x16x12")


def test_the_native_command_says_which_one_does(file):
    assert (
        "python -m kiln"
        in subprocess.run(["build/kiln", "inspect", file], capture_output=True, text=True).stderr
    )


def test_options_fix_and_bound_its_sizes(program):
    assert kiln.compile(program, dims={"image_0": 4, "image_2": (16, 32)}).dims == {"image_2": (16, 32)}
    for options, message in [
        ({"dims": {"image_0": 65}}, "exported for sizes from 0 to 64"),
        ({"dims": {"rows": 2}}, "has no dimension 'rows'"),
        ({"shapes": {"image": [1, 4, 16, 12]}}, "fits none of the program's inputs"),
    ]:
        with pytest.raises(kiln.Error, match=message):
            kiln.compile(program, **options)


def test_sizes_may_be_derived():
    half = Dim("half", max=50)
    module = Function(lambda x, y: x.view(-1, 2).sum(1) + y[1:])
    model = kiln.compile(
        export(module, (torch.ones(8), torch.ones(5)), dynamic_shapes=[{0: 2 * half}, {0: half + 1}])
    )
    x, y = torch.randn(14), torch.randn(8)
    assert_close(run(model, x=x, y=y)["output"], module(x, y))
    for wrong in [{"x": torch.ones(13), "y": torch.ones(7)}, {"x": x, "y": torch.ones(9)}]:
        with pytest.raises(kiln.Error):
            run(model, **wrong)


@pytest.mark.parametrize("is_saved", [False, True])
def test_what_the_trace_assumed_of_sizes_is_checked(is_saved, tmp_path):
    program = export(
        Function(lambda x: x + 1 if x.shape[0] % 3 == 0 else x - 1),
        (torch.ones(6),),
        dynamic_shapes=[{0: Dim.DYNAMIC}],
    )
    torch.export.save(program, tmp_path / "thirds.pt2")
    model = kiln.compile(tmp_path / "thirds.pt2" if is_saved else program)
    assert run(model, x=torch.ones(9))["output"].tolist() == [2] * 9
    with pytest.raises(kiln.Error, match=r"where .*% 3"):
        run(model, x=torch.ones(10))


def test_what_a_decomposition_assumed_is_checked_too(monkeypatch):
    def by_parity(x):
        return x + 1 if x.shape[0] % 2 == 0 else x - 1

    monkeypatch.setitem(decompositions(), torch.ops.aten.lgamma.default, by_parity)
    program = export(Function(torch.lgamma), (torch.ones(6),), dynamic_shapes=[{0: Dim.DYNAMIC}])
    for _ in range(2):
        model = kiln.compile(program)
        assert run(model, x=torch.ones(4))["output"].tolist() == [2] * 4
        with pytest.raises(kiln.Error, match="decomposed the program for sizes where"):
            run(model, x=torch.ones(5))


def test_an_adaptive_pool_takes_any_size():
    pool, sizes = nn.AdaptiveMaxPool2d(3, return_indices=True), {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    model = kiln.compile(export(pool, (torch.randn(1, 2, 12, 12),), dynamic_shapes=[sizes]))
    assert_close(list(run(model, input=(x := torch.randn(1, 2, 14, 7))).values()), pool(x))


def test_a_guard_may_be_on_one_of_several_arguments():
    class Even(nn.Module):
        def forward(self, *parts):
            return parts[1] + 1 if parts[1].shape[0] % 2 == 0 else parts[1] - 1

    model = kiln.compile(
        export(Even(), (torch.ones(3), torch.ones(6)), dynamic_shapes={"parts": (None, {0: Dim.DYNAMIC})})
    )
    assert run(model, parts_0=torch.ones(3), parts_1=torch.ones(2))["output"].tolist() == [2, 2]
    with pytest.raises(kiln.Error, match="exported for inputs where"):
        run(model, parts_0=torch.ones(3), parts_1=torch.ones(5))


def test_a_state_converts_what_is_copied_to_it_and_may_share_an_input_s_name():
    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("x", torch.ones(2, 3, dtype=torch.float16))

        def forward(self, x):
            before = self.x.sum(0)
            self.x.copy_(x)
            return before

    stream = kiln.compile(export(Last(), (torch.ones(3),))).stream()
    assert [run(stream, x=torch.full([3], 4.0))["output"][0].item() for _ in range(2)] == [2, 8]
    assert list(stream.state) == ["self.x"]


def test_sizes_come_from_data_and_assertions_hold():
    def function(x, count):
        torch._check((n := count.item()) >= 1)
        torch._check(n <= x.shape[0])
        return x[:n] * n, x[x > 0], n

    model = kiln.compile(export(Function(function), (torch.randn(9), torch.tensor(3))))
    x = torch.randn(9)
    *tensors, number = run(model, x=x, y=torch.tensor(5)).values()
    assert_close((*tensors, int(number)), function(x, torch.tensor(5)))
    with pytest.raises(kiln.Error):
        run(model, x=x, y=torch.tensor(10))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(8))
        self.register_buffer("cache", torch.zeros(1, 2, 16, 4), persistent=False)
        self.register_buffer("steps", torch.tensor([0]))

    def forward(self, x):
        self.mean.lerp_(x, 0.25)
        self.cache.index_copy_(2, self.steps, x.view(1, 2, 1, 4))
        self.steps += 1
        return self.cache.sum(2).flatten() + self.mean


@pytest.mark.parametrize("where", ["cpu", "opencl", "cuda"])
def test_mutated_buffers_are_state_that_starts_as_they_were(where, cuda, tmp_path):
    module = Recurrent()
    first_mean = module.mean.clone()
    kiln.compile(export(module, (torch.ones(8),)), target=where).save(tmp_path / "recurrent.kiln")
    model = kiln.load(tmp_path / "recurrent.kiln")
    assert {state.input.name: state.axis for state in model.state} == {
        "mean": None,
        "cache": 2,
        "steps": None,
    }
    stream = model.stream()
    for x in torch.randn(4, 8):
        assert_close(run(stream, x=x)["output"], module(x))
    stream.reset()
    np.testing.assert_array_equal(stream.state["mean"], first_mean)


def test_an_input_that_is_written_to_is_returned():
    model = kiln.compile(export(Function(lambda x: x.add_(1) * 2), (torch.ones(2),)))
    assert {name: y.tolist() for name, y in run(model, x=torch.ones(2)).items()} == {
        "x_updated": [2, 2],
        "output": [4, 4],
    }


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    layer, x = kind(6, 8, 2, bidirectional=True).eval(), torch.randn(5, 2, 6)
    assert_close(list(run(kiln.compile(export(layer, (x,))), input=x).values()), layer(x))


def test_random_numbers_differ_by_run_unless_there_is_a_seed():
    program, x = export(Function(torch.rand_like), (torch.ones(64),)), torch.ones(64)
    for model, repeats in [(kiln.compile(program), False), (kiln.compile(program, seed=1), True)]:
        assert torch.equal(run(model, x=x)["output"], run(model, x=x)["output"]) == repeats


def test_all_that_is_lacking_is_named():
    with pytest.raises(kiln.UnsupportedError, match=r"Kiln lacks aten.digamma, aten.lgamma"):
        kiln.compile(export(Function(lambda x: x.lgamma() + x.digamma()), (torch.ones(2),)))


def test_a_module_is_told_which_call_takes_it(network):
    with pytest.raises(kiln.Error, match=r"(?s)torch.compile\(module.*torch.export.export\(module"):
        kiln.compile(network)


def test_an_onnx_program_is_compiled():
    layer, x = nn.Linear(4, 3).eval(), torch.randn(2, 4)
    model = kiln.compile(torch.onnx.export(layer, (x,), verbose=False))
    assert_close(list(run(model, input=x).values()), [layer(x)])


def test_a_damaged_file_is_refused(file, tmp_path):
    (tmp_path / "cut.pt2").write_bytes(file.read_bytes()[:5000])
    with pytest.raises(kiln.Error, match=r"cut\.pt2: PyTorch .* cannot load it"):
        kiln.compile(tmp_path / "cut.pt2")


def test_the_manual_s_page(tmp_path):
    follow("docs/pytorch.md", tmp_path)
    assert (tmp_path / "network.kiln").exists()
