"""What `kiln profile` counts, in its table, its JSON and its timeline."""

import itertools
import json

import numpy
import onnx
import pytest
from command import Shell
from graphs import Graph, data, op, weights
from sample_models import DIGITS
from text_models import parse

PROFILE_DIGITS = ["profile", DIGITS / "digits.onnx", "--dim", "batch=1", "--runs", "3"]
LOOP = """g (int64 n, float[64] x) => (float y) {
    y = Loop<body = b (int64 i, bool c, float[64] s) => (bool d, float t) {
        d = Identity(c)
        t = Softmax(s)
    }>(n, "", x)
}"""


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_the_figures_add_up(shell):
    report = shell.json(*PROFILE_DIGITS)
    kernels = report["kernels"]
    assert [kernel["seconds"] for kernel in kernels] == sorted((k["seconds"] for k in kernels), reverse=True)
    assert sum(kernel["share"] for kernel in kernels) == pytest.approx(1)
    for figure in ("launches", "seconds", "flops", "bytes_moved"):
        assert sum(kernel[figure] for kernel in kernels) == pytest.approx(report[figure])
    assert next(kernel for kernel in kernels if "node_conv2d_1" in kernel["nodes"])["rules"]
    assert report["runs"] == 3


def test_a_product_of_bytes_is_held_to_its_own_roof(shell):
    product = op.MatMulInteger(data(256, 256, dtype="uint8"), numpy.ones((256, 256), "int8"))
    onnx.save(Graph(product).model, shell / "m.onnx")
    report = shell.json("profile", "m.onnx", "--runs", "1", "--roofs")
    (kernel,) = (kernel for kernel in report["kernels"] if kernel["factor_type"] == "int8")
    roofs = report["roofs"]
    least = max(
        kernel["flops"] / roofs["narrow_gflops_per_second"]["int8"],
        kernel["bytes_moved"] / roofs["memory_gb_per_second"],
    )
    assert kernel["share_of_roof"] == pytest.approx(1e-9 * least / kernel["seconds"])


def test_work_and_memory_are_counted(shell):
    # Every CPU's panels divide 192 columns, so no filler is counted.
    hidden = op.MatMul(data(8, 32), weights(32, 192), name="first")
    onnx.save(Graph(op.MatMul(hidden, weights(192, 128), name="second")).model, shell / "m.onnx")
    report = shell.json("profile", "m.onnx", "--runs", "1", "--by-launch")
    first, second = report["kernels"]
    assert (first["nodes"], second["nodes"]) == (["first"], ["second"])
    assert (first["flops"], second["flops"]) == (2 * 8 * 32 * 192, 2 * 8 * 192 * 128)
    assert first["bytes_moved"] == 4 * (8 * 32 + 32 * 192 + 8 * 192)
    assert first["gflops_per_second"] == pytest.approx(first["flops"] / first["seconds"] / 1e9)
    assert report["arena_bytes"] == report["peak_live_bytes"] == 4 * 8 * 192


@pytest.mark.parametrize(("count", "rows_read"), [(5, 5), (3000, 1000)])
def test_of_a_table_only_what_is_looked_up_is_counted(shell, count, rows_read):
    onnx.save(Graph(op.Gather(weights(1000, 16), data("n", dtype="int64"))).model, shell / "m.onnx")
    shell.output("compile", "m.onnx")
    report = shell.json("profile", "m.kiln", "--dim", f"n={count}", "--runs", "1")
    checking = count * 8 + 8
    assert report["bytes_moved"] == checking + count * 8 + (rows_read + count) * 16 * 4


def test_the_table_has_the_figures_of_the_json(shell):
    kernels = shell.json(*PROFILE_DIGITS, "--by-launch")["kernels"]
    header, *rows, total, _, arena = shell.output(*PROFILE_DIGITS, "--by-launch").splitlines()
    assert " ".join(header.split()) == "kernel launches ms share GFLOP/s GB/s FLOP/B factors rules nodes"
    for row, kernel in zip(rows, kernels, strict=True):
        name, launches, _, _, _, _, intensity, factors, rules, *_ = row.split()
        assert factors == (kernel["factor_type"] or "-")
        assert (name, launches, rules) == (kernel["name"], "1", "+".join(kernel["rules"]))
        assert intensity == f"{kernel['flops_per_byte']:.1f}"
    assert "100.0%" in total
    assert arena.startswith("arena: ")


@pytest.mark.slow
def test_the_share_of_the_roof_follows_from_the_roofs(shell):
    report = shell.json(*PROFILE_DIGITS, "--by-launch", "--roofs")
    roofs = report["roofs"]
    assert roofs["memory_test_bytes"] >= report["arena_bytes"]
    assert roofs["cache_gb_per_second"] >= roofs["memory_gb_per_second"] > 0
    for kernel in report["kernels"]:
        of_arithmetic = kernel["gflops_per_second"] / roofs["gflops_per_second"]
        of_memory = kernel["gb_per_second"] / roofs["memory_gb_per_second"]
        assert kernel["share_of_roof"] == pytest.approx(max(of_arithmetic, of_memory))


def slices(path, category):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event.get("cat") == category]


def end_of(event):
    return event["ts"] + event["dur"]


@pytest.mark.parametrize("target", ["cpu", pytest.param("opencl", marks=pytest.mark.slow)])
def test_the_slices_of_the_timeline_nest(shell, target):
    """Perfetto drops a slice that overlaps another in part."""
    report = shell.json(*PROFILE_DIGITS, "--target", target, "--by-launch", "--trace", "t.json")
    runs, kernels = slices(shell / "t.json", "run"), slices(shell / "t.json", "kernel")
    assert len(runs) == 3
    for series in (runs, kernels):
        assert all(end_of(a) <= b["ts"] for a, b in itertools.pairwise(series))
    for run in runs:
        inside = [kernel for kernel in kernels if run["ts"] <= kernel["ts"] and end_of(kernel) <= end_of(run)]
        assert [(kernel["name"], kernel["args"]["nodes"]) for kernel in inside] == [
            (row["name"], row["nodes"]) for row in report["kernels"]
        ]


def test_a_loop_has_a_slice_for_each_trip_of_the_last_runs(shell):
    onnx.save(parse(LOOP), shell / "m.onnx")
    numpy.savez(shell / "in.npz", n=7)
    shell.output("profile", "m.onnx", "--input", "in.npz", "--runs", "25", "--trace", "t.json")
    assert [run["args"]["number"] for run in slices(shell / "t.json", "run")] == list(range(16, 26))
    assert sum("reduction" in kernel["args"]["rules"] for kernel in slices(shell / "t.json", "kernel")) == 70


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--html m.onnx", 2, "would overwrite the model"),
        ("--html a --trace ./a", 2, "name the same file"),
        ("--html a --trace nowhere/b", 1, "nowhere/b: cannot write the file"),
        ("--html .", 1, "it is a directory"),
    ],
)
def test_a_wrong_destination(shell, options, status, message):
    onnx.save(parse(LOOP), shell / "m.onnx")
    assert message in shell.error("profile", "m.onnx", *options.split(), status=status)


@pytest.mark.parametrize("command", [["check"], ["bench", "--runs", "1"], ["profile", "--runs", "1"]])
def test_made_up_integers_suit_the_model(shell, command):
    rows = op.Gather(weights(1, 16), data(8, dtype="int64"))
    onnx.save(Graph(rows, op.Div(data(8, dtype="int64"), data(8, dtype="int64"))).model, shell / "m.onnx")
    assert shell.output(command[0], "m.onnx", *command[1:])


def test_a_refusal_of_made_up_inputs_says_so(shell):
    onnx.save(Graph(op.Gather(data("n", 4, name="x"), 2)).model, shell / "m.onnx")
    assert "input 'x' was made up" in shell.error("bench", "m.onnx")
    assert shell.output("bench", "m.onnx", "--dim", "n=3", "--runs", "1")
