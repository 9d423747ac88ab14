"""The flags that say of a file's inputs what Python finds out from the feeds."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from command import Shell
from text_models import floats, parse


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_each_error_names_the_flag_that_mends_it(shell):
    model = parse("""g (float[n] a, float[n] b, float c, float[1] d) => (y) <float[1] d = {7}> {
        y = Concat<axis = 0>(a, b, c, d)
    }""")
    model.graph.input[2].type.tensor_type.ClearField("shape")
    onnx.save(model, shell / "m.onnx")
    feeds = {"a": floats(2), "b": floats(3), "c": floats(4), "d": floats(1)}
    np.savez(shell / "in.npz", **feeds)
    assert "--shape 'c=?x3'" in shell.error("compile", "m.onnx")
    flags = ["--shape", "c=?"]
    for flag in (["--override", "d"], ["--separate", "b"]):
        shell.output("compile", "m.onnx", *flags)
        assert " ".join(flag) in shell.error("run", "m.kiln", "-i", "in.npz")
        flags += flag
    shell.output("compile", "m.onnx", *flags)
    shell.output("run", "m.kiln", "-i", "in.npz", "--output", "y.npy")
    np.testing.assert_array_equal(np.load(shell / "y.npy"), np.concatenate(list(feeds.values())))
    assert "already compiled" in shell.error("run", "m.kiln", "--separate", "b", status=2)
    assert shell.json("bench", "m.onnx", "--runs", "1", *flags)["inputs"]["c"] == [128]
    # The inputs themselves tell a rank.
    assert shell.json("run", "m.onnx", "-i", "in.npz", *flags[2:])["outputs"][0]["shape"] == [10]


def test_a_model_with_random_numbers_is_seeded_and_checked(shell):
    onnx.save(parse("g (float[n] x) => (y) { r = RandomUniformLike(x) y = Add(x, r) }"), shell / "m.onnx")
    np.save(shell / "x.npy", floats(5))

    def outputs(*flags):
        return shell.json("run", "m.onnx", "-i", "x.npy", *flags)["outputs"]

    assert outputs() != outputs()
    assert outputs("--seed", "3") == outputs("--seed", "3")
    assert shell.json("check", "m.onnx", "--dim", "n=50")["agrees"]


def test_bfloat16_passes_through_numpy_files(shell):
    onnx.save(parse("g (bfloat16[5] x) => (y) { y = Neg(x) }"), shell / "m.onnx")
    x = floats(5).astype(ml_dtypes.bfloat16)
    np.save(shell / "x.npy", x)
    shell.output("run", "m.onnx", "-i", "x.npy", "--output", "y.npy")
    assert np.load(shell / "y.npy").view(x.dtype).tolist() == (-x).tolist()
    np.save(shell / "x.npy", x.astype(ml_dtypes.int4))
    assert "does not say which type of one byte" in shell.error("run", "m.onnx", "-i", "x.npy")
