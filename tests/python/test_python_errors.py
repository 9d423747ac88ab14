import pickle

import numpy
import pytest
import sample_models
from programs import raises

import kiln


@pytest.fixture(scope="module")
def dense():
    return kiln.compile(sample_models.dense())


@pytest.mark.parametrize("kind", [kiln.UnsupportedError, kiln.ScheduleError, kiln.InternalError])
def test_errors_share_a_base_and_cross_processes(kind):
    error = pickle.loads(pickle.dumps(kind("why")))
    assert isinstance(error, kiln.Error)
    assert (type(error), str(error)) == (kind, "why")


@pytest.mark.parametrize("open_model", [kiln.compile, kiln.load])
@pytest.mark.parametrize(
    "contents", [None, b"", b"plain text", sample_models.dense().SerializeToString()[:99]]
)
def test_a_file_that_is_not_a_model_is_named(tmp_path, open_model, contents):
    path = tmp_path / "model.bin"
    if contents is not None:
        path.write_bytes(contents)
    with raises(f"{path}: ") as raised:
        open_model(path)
    assert raised.type is kiln.Error


@pytest.mark.parametrize("open_model", [kiln.compile, kiln.InferenceSession])
def test_a_compiled_file_is_not_taken_for_a_damaged_one(dense, tmp_path, open_model):
    dense.save(tmp_path / "dense.kiln")
    with raises("compiled already\n  hint: kiln.load"):
        open_model(tmp_path / "dense.kiln")


def test_a_path_need_not_be_utf8(tmp_path):
    with raises("cannot read the file"):
        kiln.load(tmp_path / "\udcff.kiln")


def test_what_kiln_cannot_do_yet_is_unsupported():
    with pytest.raises(kiln.UnsupportedError, match=r"(?s)make_folded.*make_y"):
        kiln.compile(sample_models.unsupported())
    with raises("'half' is not a precision; choose from fp32, mixed, fp16"):
        kiln.compile(sample_models.dense(), precision="half")


def test_wrong_arguments():
    with raises("the model must be a path, bytes or an onnx.ModelProto, not int"):
        kiln.compile(3)
    with raises("the number of threads must be"):
        kiln.compile(sample_models.dense(), threads=-1)
    with raises("steam"):
        kiln.emit(sample_models.dense(), "steam")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (numpy.ones((2, 3)), "input 'x' must be float32, but is float64"),
        (numpy.ones((3, 2)).T, "input 'x' must be float32, but is float64"),
        (numpy.ones((2, 3), "complex64"), "input 'x' is complex64, which is not an element type"),
        (numpy.ones((2, 3), object), "input 'x' is object, which is not an element type"),
        (numpy.ones((2, 4), "float32"), "input 'x' must have the shape [batch, 3], but has [2, 4]"),
        ([[1.0, 2.0, 3.0]] * 2, "input 'x' must be a NumPy array or a DLPack tensor, not list"),
        (None, "input 'x' must be a NumPy array or a DLPack tensor, not NoneType"),
    ],
)
def test_a_wrong_input_is_named_and_never_cast(dense, x, message):
    with raises(message):
        dense.run(sample_models.dense_feeds(2) | {"x": x})


def test_wrong_names(dense):
    x = sample_models.dense_feeds(2)["x"]
    with raises("input 'bias' is missing"):
        dense.run({"x": x})
    with raises("the model has no input 'X'"):
        dense.run({"X": x})
    with raises("an input's name must be a str, but one is 0"):
        dense.run({0: x})
    with raises("the inputs must be a mapping"):
        dense.run([x])


def test_a_failed_save_names_the_path(dense, tmp_path):
    with raises("a.kiln: cannot write the file"):
        dense.save(tmp_path / "nowhere" / "a.kiln")


def test_a_file_for_another_cpu_says_so(tmp_path):
    path = tmp_path / "a.kiln"
    kiln.compile(sample_models.dense(), target="cpu:arch=x86-64-v2").save(path)
    sample_models.demand_a_missing_feature(path)
    with pytest.raises(kiln.Error, match=r"a\.kiln: .*this CPU lacks sse9\.9"):
        kiln.load(path)
