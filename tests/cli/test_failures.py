"""Each fault gets one message that names its cause, the right exit status, and no partial output."""

import numpy
import onnx
import pytest
import sample_models
from command import Shell


@pytest.fixture
def shell(tmp_path):
    onnx.save(sample_models.dense(), tmp_path / "dense.onnx")
    numpy.savez(tmp_path / "in.npz", **sample_models.dense_feeds(2))
    numpy.save(tmp_path / "x.npy", sample_models.dense_feeds(2)["x"])
    (tmp_path / "old.kiln").write_text("an earlier result, which a failure must leave alone")
    return Shell(tmp_path)


@pytest.mark.parametrize("command", ["compile", "run", "bench", "profile", "inspect"])
def test_a_file_that_is_not_a_model(shell, command):
    (shell / "truncated.onnx").write_bytes((sample_models.DIGITS / "digits.onnx").read_bytes()[:100_000])
    (shell / "text.onnx").write_text("Dear reader, this is no model.\n")
    (shell / "empty.onnx").touch()
    (shell / "folder.onnx").mkdir()
    for name in ["missing.onnx", "truncated.onnx", "text.onnx", "empty.onnx", "folder.onnx", "in.npz"]:
        message = shell.error(command, name)
        assert message.startswith(f"error: {name}: ")
        assert "internal" not in message


@pytest.mark.parametrize("arguments", [["inspect"], ["compile", "-o", "old.kiln"]])
def test_every_unsupported_node_is_named(shell, arguments):
    onnx.save(sample_models.unsupported(), shell / "odd.onnx")
    message = shell.error(*arguments, "odd.onnx")
    for word in ["odd.onnx", "make_folded", "Fold", "make_y", "Spindle"]:
        assert word in message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": None}, "input 'x' is missing"),
        ({"x": None, "y": numpy.ones((2, 3), "float32")}, "the model has no input 'y'; it takes 'x', 'bias'"),
        ({"x": numpy.ones((2, 3))}, "input 'x' must be float32, but is float64"),
        ({"x": numpy.ones((2, 4), "float32")}, "input 'x' must have the shape [batch, 3], but has [2, 4]"),
        ({"x": numpy.ones(3, "float32")}, "input 'x' must have the shape [batch, 3], but has [3]"),
        ({"x": numpy.ones((3, 3), "float32")}, "inputs 'x' and 'bias' disagree on batch: 3 and 2"),
        ({"x": numpy.ones((9, 3), "float32")}, "input 'x' has batch = 9, outside the range 1..8"),
    ],
)
def test_a_wrong_input(shell, change, message):
    feeds = sample_models.dense_feeds(2) | change
    numpy.savez(shell / "in.npz", **{name: array for name, array in feeds.items() if array is not None})
    assert message in shell.error("run", "dense.onnx", "--dim", "batch=1..8", "-i", "in.npz", "-o", "out.npz")


def test_a_wrong_name_for_a_size_gets_the_right_ones(shell):
    shell.output("compile", "dense.onnx")
    assert "no free dimension 'n'; it has 'batch'" in shell.error("bench", "dense.kiln", "--dim", "n=2")
    assert "no input 'y'; it has 'x', 'bias'" in shell.error("bench", "dense.kiln", "--shape", "y=2x3")
    shell.output("compile", "dense.onnx", "--dim", "batch=2")
    assert "no free dimension 'n', nor any other" in shell.error("bench", "dense.kiln", "--dim", "n=2")


def test_a_damaged_kiln_file(shell):
    shell.output("compile", "dense.onnx")
    whole = (shell / "dense.kiln").read_bytes()
    for contents, message in [
        (whole[:-1], "the file is truncated"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "the file is damaged"),
        (b"", "this is not a .kiln file"),
    ]:
        (shell / "dense.kiln").write_bytes(contents)
        assert f"dense.kiln: {message}" in shell.error("run", "dense.kiln", "--input", "in.npz")


def test_a_file_for_another_cpu_is_inspected_but_not_run(shell):
    shell.output("compile", "dense.onnx", "--target", "cpu:arch=x86-64-v2")
    sample_models.demand_a_missing_feature(shell / "dense.kiln")
    assert "x86-64-v2" in shell.json("inspect", "dense.kiln")["target"]
    message = shell.error("run", "dense.kiln", "--input", "in.npz")
    assert message.startswith("error: dense.kiln: ")
    assert "this CPU lacks sse9.9" in message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile dense.onnx --precision fp8", "'fp8' is not a precision; choose from fp32, mixed, fp16"),
        ("compile dense.onnx --target abacus", "abacus"),
        ("compile dense.onnx --dim seq=3", "seq"),
        ("compile dense.onnx --shape image=1x3", "image"),
        ("compile dense.onnx -o nowhere/a.kiln", "nowhere/a.kiln: cannot write the file"),
        ("compile old.kiln", "old.kiln: this is a compiled model"),
        ("run dense.onnx -i in.npz -o nowhere/a.npz", "nowhere/a.npz: cannot write the file"),
        ("run dense.onnx -i missing.npz", "missing.npz: cannot read the file"),
    ],
)
def test_other_failures(shell, arguments, message):
    assert message in shell.error(*arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no command was given"),
        ("bake", "bake"),
        ("compile", "model is required"),
        ("compile dense.onnx --emit steam", "steam"),
        ("compile dense.onnx --shape x=2xx3", "--shape x=2xx3: write it as"),
        ("compile dense.onnx --dim batch", "--dim batch: write it as"),
        ("compile dense.onnx --dim batch=9..2", "--dim batch=9..2: write it as"),
        ("compile dense.onnx --dim batch=-1", "--dim batch=-1: write it as"),
        ("compile dense.onnx --dim batch=1 --dim batch=2", "--dim is given twice for 'batch'"),
        ("compile dense.onnx -o dense.onnx", "would overwrite the model"),
        ("run dense.onnx -i in.npz -o dense.onnx", "would overwrite the model"),
        ("run dense.onnx --threads -1", "--threads"),
        ("run dense.onnx -i in.npz -i in.npz", "input 'x' is given twice"),
        ("run dense.onnx -i x.npy", "say which this is"),
        ("run dense.onnx -i in.npz -o out.npy", "the model has 2 outputs"),
        ("run old.kiln --target cpu", "already compiled"),
        ("run old.kiln --dim batch=1", "already compiled"),
        ("opt", "give a file"),
    ],
)
def test_a_wrong_call(shell, arguments, message):
    assert message in shell.error(*arguments.split(), status=2)
