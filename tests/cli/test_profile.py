"""What `kiln profile` counts, in its table, its JSON and its timeline."""

import itertools
import json
import re

import numpy
import onnx
import pytest
from command import Shell
from graphs import Graph, data, op, weights
from pages import ROOT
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
    _, table, arena = shell.output(*PROFILE_DIGITS, "--by-launch").split("\n\n")
    header, *rows, total = re.split(r"\n(?! )", table)
    assert " ".join(header.split()) == "kernel launches ms share GFLOP/s GB/s FLOP/B"
    for row, kernel in zip(rows, kernels, strict=True):
        figures, *shapes, origin = row.splitlines()
        name, launches, *_, intensity = figures.split()
        assert kernel["name"].startswith(name.removesuffix("..."))
        assert (launches, intensity) == ("1", f"{kernel['flops_per_byte']:.1f}")
        assert " ".join(shapes).split() == [*kernel["reads"], "->", *kernel["writes"]]
        factors = f" in {kernel['factor_type']}" if kernel["factor_type"] else ""
        assert origin.startswith(f"  {'+'.join(kernel['rules'])}{factors}; {kernel['nodes'][0]}")
    assert "100.0%" in total
    assert arena.startswith("arena: ")


def test_the_table_fits_a_terminal(shell):
    x = data(2, 8)
    for width in range(9, 24):
        x = op.MatMul(x, weights(width - 1, width), name="/a/very/long/name" * 8 + str(width))
    onnx.save(Graph(x).model, shell / "m.onnx")
    short, full = (shell.output("profile", "m.onnx", "--runs", "1", *flags) for flags in ([], ["--all"]))
    assert max(map(len, (short + full).splitlines())) <= 80
    assert (short.count(" -> "), full.count(" -> ")) == (10, 15)
    assert "5 more (--all)" in short


def test_a_kernel_has_the_shapes_and_types_that_it_ran_on(shell):
    sums = op.ReduceSum(op.Cast(data("n", 40, dtype="int8"), to=onnx.TensorProto.FLOAT), [1], keepdims=0)
    onnx.save(Graph(sums).model, shell / "m.onnx")
    shell.output("compile", "m.onnx")
    (kernel,) = shell.json("profile", "m.kiln", "--dim", "n=7", "--runs", "1")["kernels"]
    assert (kernel["reads"], kernel["writes"]) == (["int8[7,40]"], ["float32[7]"])


def test_kernels_that_never_ran_are_left_out(shell):
    onnx.save(parse(LOOP), shell / "m.onnx")
    rules = {}
    for trips in (0, 1):
        numpy.savez(shell / "in.npz", n=trips)
        report = shell.json("profile", "m.onnx", "--input", "in.npz", "--runs", "1")
        rules[trips] = {rule for kernel in report["kernels"] for rule in kernel["rules"]}
    assert rules[1] - rules[0] == {"reduction"}


def test_memory_whose_size_comes_from_data_is_counted(shell):
    x = data(4096, name="x")
    kept = op.Compress(x, op.Greater(x, numpy.float32(0)))
    onnx.save(Graph(op.ReduceMax(op.CumSum(kept, numpy.int64(0)))).model, shell / "m.onnx")
    sizes = {}
    for count in (1000, 3000):
        numpy.savez(shell / "in.npz", (numpy.arange(4096) < count).astype("float32"))
        command = ["profile", "m.onnx", "--input", "in.npz", "--runs", "1"]
        report = shell.json(*command)
        sizes[count] = report["data_sized_bytes"]
        assert any(f"float32[{count}]" in kernel["writes"] for kernel in report["kernels"])
    assert sizes[3000] == 3 * sizes[1000] >= 4 * 3000
    assert "size comes from data" in shell.output(*command)


def test_a_file_of_format_1_has_no_shapes_to_show(shell):
    report = shell.json("profile", ROOT / "tests/formats/1/cpu.kiln", "--runs", "1")
    assert {(*kernel["reads"], *kernel["writes"]) for kernel in report["kernels"]} == {()}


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
    onnx.save(Graph(op.Gather(data("n", 4, name="x"), 20000)).model, shell / "m.onnx")
    assert "input 'x' was made up" in shell.error("bench", "m.onnx")
    assert shell.output("bench", "m.onnx", "--dim", "n=20001", "--runs", "1")
