import numpy
import onnx
import pytest
import sample_models
from command import Shell
from graphs import Graph, data, op

import kiln

COMMANDS = ["compile", "run", "bench", "profile", "check", "inspect", "devices", "opt"]


@pytest.fixture
def shell(tmp_path):
    onnx.save(sample_models.dense(), tmp_path / "dense.onnx")
    numpy.savez(tmp_path / "in.npz", **sample_models.dense_feeds(7))
    return Shell(tmp_path)


def test_help_and_version(shell):
    assert shell.output("--version") == f"kiln {kiln.__version__}\n"
    for command in COMMANDS:
        assert command in shell.output("--help")
        assert f"Examples:\n  kiln {command}" in shell.output(command, "--help")


@pytest.mark.slow
def test_the_examples_in_the_help_run(shell):
    resnet = Graph(op.GlobalAveragePool(data("n", 3, "h", "w", name="image")))
    bert = Graph(op.Softmax(data("batch", "seq")))
    onnx.save(resnet.model, shell / "resnet.onnx")
    onnx.save(bert.model, shell / "bert.onnx")
    numpy.save(shell / "cat.npy", numpy.ones((1, 3, 224, 224), "float32"))
    numpy.savez(shell / "tokens.npz", **bert.feeds(batch=1, seq=5))
    (shell / "loops.kir").write_text(kiln.emit(bert.model, "scheduled"))
    for command in COMMANDS:
        lines = shell.output(command, "--help").partition("Examples:")[2].strip().splitlines()
        examples = [line.split() for line in lines]
        assert {tuple(words[:2]) for words in examples} == {("kiln", command)}
        for words in examples:
            shell.output(*words[1:])
    written = {"bert.kiln", "resnet.kiln", "out.npz", "profile.html", "trace.json"}
    assert written <= {path.name for path in shell.folder.iterdir()}


@pytest.mark.parametrize("model", ["dense.onnx", "dense.kiln", "déjà vu.bin"])
def test_run(shell, model):
    assert shell.output("compile", "dense.onnx").startswith("dense.kiln: ")
    shell.output("compile", "dense.onnx", "-o", "déjà vu.bin")
    shell.output("run", model, "--input", "in.npz", "--output", "out.npz", "--threads", "2")
    sample_models.assert_dense_outputs(numpy.load(shell / "out.npz"), sample_models.dense_feeds(7))


def test_run_prints_values(shell):
    numpy.savez(shell / "in.npz", **sample_models.dense_feeds(1))
    assert shell.output("run", "dense.onnx", "--input", "in.npz").splitlines() == [
        "z        float32[1, 2]  16 12",
        "negated  float32[1, 2]  -3 -4",
    ]
    report = shell.json("run", "dense.onnx", "--input", "in.npz")
    assert report["outputs"][0] == {"name": "z", "dtype": "float32", "shape": [1, 2], "values": [16, 12]}


def test_compiling_twice_gives_the_same_bytes(shell):
    for output in ["a.kiln", "b.kiln"]:
        report = shell.json("compile", sample_models.DIGITS / "digits.onnx", "--dim", "batch=1", "-o", output)
        assert report["bytes"] == (shell / output).stat().st_size
    assert (shell / "a.kiln").read_bytes() == (shell / "b.kiln").read_bytes()


@pytest.mark.parametrize("stage", ["graph", "ir", "trace", "scheduled", "lowered", "source", "asm"])
def test_emit(shell, stage):
    text = shell.output("compile", "dense.onnx", "--dim", "batch=4", "--emit", stage)
    assert text == kiln.emit(shell / "dense.onnx", stage, dims={"batch": 4})
    assert text.strip()
    assert not (shell / "dense.kiln").exists()


@pytest.mark.parametrize(
    ("options", "shape", "dims"),
    [
        (["--dim", "batch=4"], [4, 3], []),
        (["--shape", "x=5x3", "--shape", "bias=5x2"], [5, 3], []),
        (["--dim", "batch=2..9"], ["batch", 3], [{"name": "batch", "min": 2, "max": 9}]),
    ],
)
def test_inspect_shows_the_sizes_asked_for(shell, options, shape, dims):
    shell.output("compile", *options, "dense.onnx")
    report = shell.json("inspect", "dense.kiln")
    assert report["inputs"][0] == {"name": "x", "dtype": "float32", "shape": shape}
    assert report["dims"] == dims
    assert report["weight_bytes"] >= sample_models.WEIGHT.nbytes
    assert "make_product" in [node for kernel in report["kernels"] for node in kernel["nodes"]]


def test_names_stay_text(shell):
    name = 'a="b"\x1b[2J'
    onnx.save(sample_models.identity("int32", [2], name), shell / "odd.onnx")
    numpy.save(shell / "x.npy", numpy.array([4, 5], "int32"))
    assert 'a="b"\\x1b[2J: int32[2]' in shell.output("inspect", "odd.onnx")
    assert "\x1b" not in shell.error("run", "odd.onnx")
    assert shell.json("inspect", "odd.onnx")["inputs"][0]["name"] == name
    assert shell.json("run", "odd.onnx", "--input", f"{name}=x.npy")["outputs"][0]["values"] == [4, 5]


@pytest.mark.parametrize(
    ("options", "batch"),
    [([], 2), (["--dim", "batch=5"], 5), (["--shape", "x=4x3"], 4), (["--input", "in.npz"], 7)],
)
def test_bench_sizes_its_inputs(shell, options, batch):
    shell.output("compile", "dense.onnx", "--dim", "batch=2..9")
    report = shell.json("bench", "dense.kiln", "--runs", "20", "--threads", "3", *options)
    assert report["inputs"] == {"x": [batch, 3], "bias": [batch, 2]}
    assert (report["runs"], report["threads"]) == (20, 3)
    assert list(report["seconds"]) == ["min", "p50", "p90", "p99", "max"]
    assert list(report["seconds"].values()) == sorted(report["seconds"].values())


def test_opt(shell):
    passes = [line.split()[0] for line in shell.output("opt", "--list").splitlines()]
    text = kiln.emit(shell / "dense.onnx", "scheduled", dims={"batch": 4})
    (shell / "dense.kir").write_text(text)
    lowered = shell.output("opt", "dense.kir", "--pass", ",".join(passes[:2]))
    assert lowered == kiln._core.run_passes(text, passes[:2])
    assert lowered != shell.output("opt", "dense.kir")

    assert "polish" in shell.error("opt", "dense.kir", "--pass", "polish")
    (shell / "bad.kir").write_text("\n\n)")
    assert "bad.kir:3:1" in shell.error("opt", "bad.kir")
