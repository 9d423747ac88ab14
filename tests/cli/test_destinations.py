"""No command writes over what it reads, or puts one format under the name of another."""

import os

import numpy
import onnx
import pytest
from command import Shell
from onnx import external_data_helper, numpy_helper
from text_models import floats, parse

import kiln

OPTIONS = "m.onnx --value k=k.npy --tuning tuning.db"
INPUTS = "--input x.npz --input z=a=z.npy --input t.pb"
WRITERS = [
    f"compile {OPTIONS} -o",
    f"compile {OPTIONS} --emit graph -o",
    f"run {OPTIONS} {INPUTS} -o",
    f"profile {OPTIONS} {INPUTS} --html",
    f"profile {OPTIONS} {INPUTS} --trace",
    f"tune m.onnx --value k=k.npy {INPUTS} --db",
]
SOURCES = {
    "m.onnx": ["m.onnx", "weights"],
    "k=k.npy": ["k.npy"],
    "--tuning": ["tuning.db"],
    "--input": ["x.npz", "a=z.npy", "t.pb", "t.data"],
}


@pytest.fixture
def shell(tmp_path):
    x = floats(400)
    model = parse(
        "g (float[400] x, float[400] z, float[400] t, float[400] k) => (y) { y = Sum(x, z, t, k, w) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(x, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    numpy.savez(tmp_path / "x.npz", x=x)
    numpy.save(tmp_path / "a=z.npy", x)
    numpy.save(tmp_path / "k.npy", x)
    tensor = numpy_helper.from_array(x, "t")
    external_data_helper.set_external_data(tensor, "t.data")
    tensor.ClearField("raw_data")
    onnx.save_tensor(tensor, tmp_path / "t.pb")
    x.tofile(tmp_path / "t.data")
    kiln.merge_tuning(tmp_path / "tuning.db")
    return Shell(tmp_path)


@pytest.mark.parametrize("command", WRITERS)
def test_what_is_read_is_spared(shell, command):
    for name in (name for word in set(command.split()) for name in SOURCES.get(word, ())):
        os.symlink(name, shell / "soft")
        os.link(shell / name, shell / "hard")
        for destination in (name, "soft", "hard"):
            assert "would overwrite" in shell.error(*command.split(), destination, status=2)
        (shell / "soft").unlink()
        (shell / "hard").unlink()


def test_the_usual_destination_is_checked_too(shell):
    os.symlink("weights", shell / "m.kiln")
    assert "would overwrite" in shell.error("compile", "m.onnx", status=2)


def test_an_earlier_output_is_replaced(shell):
    (shell / "y.npy").write_text("earlier")
    shell.output("run", "m.onnx", "--value", "k=k.npy", *INPUTS.split(), "-o", "y.npy")
    numpy.testing.assert_allclose(numpy.load(shell / "y.npy"), 5 * floats(400), rtol=1e-6)


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("run m.onnx -o out.json", ".npz or .npy"),
        ("run m.onnx -o out.pb", ".npz or .npy"),
        ("run m.onnx -o out.raw", ".npz or .npy"),
        ("compile m.onnx -o out.onnx", ".kiln"),
        ("compile m.onnx -o out.so", ".kiln"),
        ("compile m.onnx --emit ir -o out.kiln", ".txt"),
        ("profile m.onnx --html out.json", ".html"),
        ("profile m.onnx --trace out.html", ".json"),
    ],
)
def test_the_name_of_another_format_is_refused_before_any_work(shell, command, hint):
    """The target would be refused too, if the command came so far."""
    assert f"name in {hint}" in shell.error(*command.split(), "--target", "abacus", status=2)


@pytest.mark.parametrize("command", ["tune m.onnx --db out.json", "merge tuning.db --db out.csv"])
def test_nor_does_a_database_take_one(shell, command):
    assert "name in .db" in shell.error(*command.split())
