"""Names from a model stay text, wherever they go."""

import json
import unicodedata

import numpy
import onnx
import pytest
from command import Shell
from graphs import Graph, data, op

import kiln

# Commands to a terminal in 7 and 8 bits, a change of direction, and the ends of comments and quotations.
NAME = "\x1b[2J\x9b2J\x7f\u202e\r*/ `\"'\\ {0} %n é\n#error forged ../x"
STAGES = ["graph", "ir", "trace", "scheduled", "lowered", "source"]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def graph(name=NAME):
    x = data(f"n{name}", 3, name=f"x{name}")
    return Graph(op.MatMul(op.Softmax(x, name=f"s{name}"), data(3, 2, name=f"w{name}"), name=name))


def assert_is_text(text):
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cf")} <= {"\n", "\t"}


@pytest.mark.parametrize("target", ["cpu", "adreno:max_threads=256", "cuda:arch=sm_90"])
def test_in_every_stage(target):
    for stage in [*STAGES, "asm"] if target == "cpu" else STAGES:
        text = kiln.emit(graph(NAME + "\0").model, stage, target=target)
        assert_is_text(text)
        assert "\n#error" not in text


def test_ir_text_reads_back():
    text = kiln.emit(graph(NAME + "\0").model, "scheduled")
    assert r"`x\1b[2J\c2\9b2J\7f\e2\80\ae\0d*/ \60" in text
    assert kiln._core.run_passes(text, []) == text


@pytest.mark.parametrize("command", ["inspect", "run", "bench", "profile", "check"])
def test_in_reports(shell, command):
    onnx.save(graph().model, shell / "odd.onnx")
    options = []
    for number, (name, array) in enumerate(graph().feeds(**{f"n{NAME}": 2}).items()):
        numpy.save(shell / f"{number}.npy", array)
        options += [] if command == "inspect" else ["--input", f"{name}={number}.npy"]
    options += ["--runs", "1"] if command in ("bench", "profile") else []
    text = shell.output(command, "odd.onnx", *options)
    assert_is_text(text)
    assert "\n#error" not in text
    report = shell.output(command, "odd.onnx", *options, "--json")
    assert report.isascii()
    if command == "check":
        assert json.loads(report)["agrees"]  # It names a node only if one departs.
    else:
        assert json.dumps(NAME)[1:-1] in json.dumps(json.loads(report))


def test_in_errors_and_descriptions():
    model = kiln.compile(graph(NAME + "\0end").model)
    with pytest.raises(kiln.Error, match=r"\\x00end' is missing") as caught:
        model.run({})
    for text in (str(caught.value), repr(model), repr(model.inputs)):
        assert_is_text(text)


@pytest.mark.parametrize("name", [NAME.translate(dict.fromkeys(range(32))), "/é/中", "../../escaped"])
def test_in_an_npz_file(shell, name):
    onnx.save(Graph(op.Neg([1, 2], name=name)).model, shell / "odd.onnx")
    before = set(shell.contents())
    shell.output("run", "odd.onnx", "-o", "out.npz")
    assert set(shell.contents()) - before == {shell / "out.npz"}
    with numpy.load(shell / "out.npz") as arrays:
        assert {key: list(array) for key, array in arrays.items()} == {f"{name}_0": [-1, -2]}


@pytest.mark.parametrize("name", ["cut\0short", NAME, "long" * 20_000], ids=["nul", "escape", "long"])
def test_a_name_that_an_npz_file_cannot_hold(shell, name):
    onnx.save(Graph(op.Neg([1, 2], name=name)).model, shell / "odd.onnx")
    assert "in an .npz file" in shell.error("run", "odd.onnx", "-o", "out.npz")
