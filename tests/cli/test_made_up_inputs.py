"""The sizes at which `bench`, `profile` and `check` run a model, and the files that `--input` takes."""

import numpy as np
import onnx
import pytest
from command import Shell
from graphs import Graph, data, op, weights
from sample_models import DIGITS, dense
from text_models import parse

COMMANDS = [["bench", "--runs", "1"], ["profile", "--runs", "1"], ["check"]]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def shapes_run(shell, output, *options):
    onnx.save(Graph(output).model, shell / "m.onnx")
    return shell.json("bench", "m.onnx", "--runs", "1", *options)["inputs"]


@pytest.mark.parametrize(
    ("declared", "dtype", "expected"),
    [
        (["n", 3, "h", "w"], "float32", [1, 3, 224, 224]),
        (["n", "c", "h", "w"], "float32", [1, 3, 224, 224]),
        (["n", "h", "w", 3], "uint8", [1, 224, 224, 3]),
        (["n", 1, "d", "h", "w"], "float32", [1, 1, 32, 32, 32]),
        (["n", "tokens"], "int64", [1, 128]),
        (["n", "tokens", 384], "float32", [1, 128, 384]),
        (["n", 3, "past", 64], "float32", [1, 3, 128, 64]),
        (["n", "samples"], "float32", [1, 16000]),
        (["n", 1, "samples"], "float32", [1, 1, 16000]),
        (["steps", "batch", 16], "float32", [128, 1, 16]),
        (["h", "w", 3], "uint8", [224, 224, 3]),
        (["n", 512, "h", "w"], "float32", [1, 512, 56, 56]),  # Any larger would be a needless 100 MB.
    ],
)
def test_an_open_size_is_realistic(shell, declared, dtype, expected):
    x = data(*declared, dtype=dtype, name="x")
    assert shapes_run(shell, op.Max(x, x)) == {"x": expected}


def test_an_extent_that_is_a_formula_counts_towards_the_largest_input(shell):
    x, y = data(1, "n", 8, name="x"), data(1, "2*n", 32768, name="y")
    shapes = shapes_run(shell, op.Add(op.ReduceSum(x), op.ReduceSum(y)))
    assert shapes == {"x": [1, 64, 8], "y": [1, 128, 32768]}


def test_a_size_stays_in_its_range(shell):
    x = op.Neg(data("n", 3, "h", "w", name="x"))
    assert shapes_run(shell, x, "--dim", "h=1..100", "--dim", "n=4..8") == {"x": [4, 3, 100, 224]}


def test_both_sides_move_to_the_nearest_that_the_model_accepts(shell):
    assert shapes_run(shell, op.SpaceToDepth(data(1, 3, "h", "w", name="x"), blocksize=10)) == {
        "x": [1, 3, 220, 220]
    }


def test_a_size_that_the_weights_decide_is_found(shell):
    product = op.MatMul(data("n", "frames", "features", name="x"), weights(3000, 2))
    assert shapes_run(shell, product) == {"x": [1, 128, 3000]}


def test_a_mask_is_as_long_as_the_past_and_the_present(shell):
    keys = op.Concat(data(1, "past", 8, name="a"), data(1, "new", 8, name="b"), axis=1)
    shapes = shapes_run(shell, op.MatMul(data(1, 2, "total", name="mask"), keys))
    assert shapes["mask"][2] == shapes["a"][1] + shapes["b"][1] >= 128


def test_a_size_that_only_a_run_refuses_is_halved(shell):
    text = """g (int64[1, n] x) => (y) <int64 zero = {0}, int64 one = {1}, int64 long = {50}> {
        ones = Max(x, one)
        count = ReduceSum<keepdims = 0>(ones)
        room = Sub(long, count)
        divisor = Max(room, zero)
        y = Div(x, divisor)
    }"""
    onnx.save(parse(text), shell / "m.onnx")
    report = shell.json("bench", "m.onnx", "--runs", "1")
    assert (report["chosen_dims"], report["halved_because"]) == ({"n": 32}, "the model refused larger ones")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_report_has_the_shapes_and_how_to_choose_others(shell, command):
    onnx.save(Graph(op.Neg(data("n", "the tokens", dtype="int64", name="x"))).model, shell / "m.onnx")
    shape, chosen, advice, *_ = shell.output(*command, "m.onnx").splitlines()
    assert shape == "input    x: int64[1, 128]"
    assert chosen == "chose    --dim n=1 --dim 'the tokens=128'"
    assert "--input" in advice

    options = ["m.onnx", "--dim", "n=2", "--dim", "the tokens=7"]
    assert shell.output(*command, *options).startswith("input    x: int64[2, 7]\n\n")
    report = shell.json(*command, *options)
    assert (report["inputs"], report["chosen_dims"], report["halved_because"]) == ({"x": [2, 7]}, {}, None)


@pytest.mark.slow
def test_check_takes_a_size_that_the_interpreter_can_finish(shell):
    onnx.save(Graph(op.MatMul(data(1, "n", 2048, name="x"), weights(2048, 2048))).model, shell / "m.onnx")
    assert "chose    --dim n=32\n         These are smaller than usual" in shell.output("check", "m.onnx")


def save_through_a_handle(save):
    def write(path, array):
        with path.open("wb") as file:
            save(file, array)

    return write


@pytest.mark.parametrize("prefix", ["", "image="])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npz", np.savez),
        ("x.npz", np.savez_compressed),
        ("x.bin", save_through_a_handle(np.save)),
        ("x.npy", save_through_a_handle(np.savez)),
    ],
)
def test_an_only_input_needs_no_name(shell, name, save, prefix):
    save(shell / name, np.load(DIGITS / "samples.npz")["image"])
    shell.output("run", DIGITS / "digits.onnx", "--input", prefix + name, "--output", "y.npy")
    assert np.load(shell / "y.npy").argmax(axis=1).tolist() == list(range(10))


def test_several_inputs_are_never_matched_by_position(shell):
    onnx.save(dense(), shell / "m.onnx")
    np.savez(shell / "in.npz", np.ones((2, 3), "float32"), np.ones((2, 2), "float32"))
    assert "numpy.savez(file, x=..., bias=...)" in shell.error("run", "m.onnx", "--input", "in.npz")
    assert "none is 'x'" in shell.error("run", "m.onnx", "--input", "x=in.npz")
