"""SessionOptions and RunOptions: a setting is harmless, honoured or refused."""

import pickle
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from runtimes import AFFINE, encode, on_both, raises
from text_models import floats

import kiln

X = floats(3, 2)
OTHER = np.float32([5, 6])


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_the_defaults_are_the_same(name):
    ours, theirs = getattr(kiln, name)(), getattr(onnxruntime, name)()
    fields = [field for field in dir(theirs) if field[0] != "_" and not callable(getattr(theirs, field))]

    def values(options):
        return {field: getattr(value := getattr(options, field), "value", value) for field in fields}

    assert values(ours) == values(theirs)
    with pytest.raises(AttributeError):
        ours.misspelt = 1


@on_both
def test_harmless_settings_are_taken(ort):
    options, run = ort.SessionOptions(), ort.RunOptions()
    options.intra_op_num_threads = -1
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.use_deterministic_compute = True
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session = ort.InferenceSession(AFFINE, options, disabled_optimizers=["ConstantFolding"])
    assert_array_equal(session.run(["scaled"], {"x": X}, run), [X * np.float32([3, 4])])

    options.intra_op_num_threads = 5
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    kept = session.get_session_options()
    assert (kept.intra_op_num_threads, kept.get_session_config_entry("session.intra_op.allow_spinning")) == (
        -1,
        "0",
    )
    assert run.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    for look_up in (options.get_session_config_entry, run.get_run_config_entry):
        with raises(ort, RuntimeError):
            look_up("unset")
    with raises(ort, TypeError):
        options.add_session_config_entry("session.disable_prepacking", 1)


def open_with(**keywords):
    return kiln.InferenceSession(AFFINE, **keywords)


REFUSALS = {
    "optimized_model_filepath": lambda: open_with(
        sess_options=kiln.SessionOptions(optimized_model_filepath="x")
    ),
    "custom operators": lambda: kiln.SessionOptions().register_custom_ops_library("ops.so"),
    "session.glaze": lambda: kiln.SessionOptions().add_session_config_entry("session.glaze", "1"),
    "denormal": lambda: kiln.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1"),
    "run.glaze": lambda: kiln.RunOptions().add_run_config_entry("run.glaze", "1"),
    "option 'glaze'": lambda: open_with(providers=[("CPUExecutionProvider", {"glaze": 1})]),
    "KILN_DEVICE": lambda: open_with(providers=[("CPUExecutionProvider", {"device_id": 1})]),
    "read_config_from_model": lambda: open_with(read_config_from_model=1),
    "ORT format": lambda: kiln.InferenceSession("model.ort"),
    "device 'cuda'": lambda: kiln.OrtValue.ortvalue_from_numpy(X, "cuda"),
    "packed int4": lambda: kiln.OrtValue.ortvalue_from_numpy_with_onnx_type(
        np.uint8([1]), onnx.TensorProto.INT4
    ),
    "SparseTensor": lambda: kiln.onnxruntime.SparseTensor.sparse_coo_from_numpy(X, X, X, None),
    "ModelCompiler": lambda: kiln.onnxruntime.ModelCompiler(kiln.SessionOptions(), AFFINE),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_gives_a_next_step(words):
    with pytest.raises(kiln.UnsupportedError, match=words) as raised:
        REFUSALS[words]()
    assert "\n  hint: " in str(raised.value)


@on_both
def test_the_cpu_can_be_forbidden(ort):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with raises(ort, "Fail"):
        ort.InferenceSession(AFFINE, options)


@on_both
def test_loading_can_be_cancelled(ort):
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(True)
    with raises(ort, "ModelLoadCanceled"):
        ort.InferenceSession(AFFINE, options)


def test_options_choose_the_provider_and_pickle():
    options = kiln.SessionOptions(logid="mine")
    options.add_provider("OpenCLExecutionProvider", {})
    twin = pickle.loads(pickle.dumps(options))
    assert (twin, twin.has_providers()) == (options, True)
    assert open_with(sess_options=twin).get_providers() == ["OpenCLExecutionProvider"]


@on_both
@pytest.mark.parametrize(("by", "key"), [("name", "n"), ("denotation", "data_batch")])
def test_a_dimension_is_overridden(ort, by, key):
    model, options = onnx.load_from_string(AFFINE), ort.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    override = getattr(options, f"add_free_dimension_override_by_{by}")
    override(key, 3)
    override("absent", 9)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[3, 2]] * 3
    assert_array_equal(session.run(["shifted"], {"x": X}), [X + np.float32([1, 2])])
    with raises(ort, "InvalidArgument"):
        session.run(None, {"x": X[:1]})


@on_both
def test_initializers_are_replaced(ort):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(OTHER)
    for name in ("shift", "scale", "absent"):
        options.add_initializer(name, value)
    with raises(ort, RuntimeError):
        options.add_initializer("scale", value)
    assert_array_equal(ort.InferenceSession(AFFINE, options).run(None, {"x": X}), [X + OTHER, X * OTHER])


def test_replacing_needs_the_onnx_package(monkeypatch):
    options = kiln.SessionOptions()
    options.add_initializer("scale", kiln.OrtValue.ortvalue_from_numpy(OTHER))
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(kiln.UnsupportedError, match="pip install onnx"):
        open_with(sess_options=options)


A, B = floats(64, seed=1), floats(64, seed=2)


@pytest.fixture
def split(tmp_path):
    """A model of x * a + b, with both weights in the file "weights" beside it."""
    model = onnx.load_from_string(encode("g (float[64] x) => (float[64] y) { t = Mul(x, a) y = Add(t, b) }"))
    model.graph.initializer.extend(
        [onnx.numpy_helper.from_array(A, "a"), onnx.numpy_helper.from_array(B, "b")]
    )
    onnx.save(
        model, tmp_path / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0
    )
    return tmp_path / "model.onnx"


def run_on_ones(session):
    return session.run(None, {"x": np.ones(64, "float32")})[0]


@on_both
def test_external_initializers_are_given(ort, split):
    def open_given(name, array, model=split):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(array)
        options.add_external_initializers([name], [value])
        return ort.InferenceSession(model, options)

    assert_array_equal(run_on_ones(open_given("b", A)), A + A)
    for arguments in [("absent", A), ("b", A[:2]), ("scale", OTHER, AFFINE)]:
        with raises(ort, "Fail"):
            open_given(*arguments)


@on_both
def test_bytes_find_their_external_data(ort, split):
    in_folder, in_memory = ort.SessionOptions(), ort.SessionOptions()
    in_folder.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(split.parent)
    )
    weights = split.with_name("weights").read_bytes()
    in_memory.add_external_initializers_from_files_in_memory(["weights"], [weights], [len(weights)])
    for options in (in_folder, in_memory):
        assert_array_equal(run_on_ones(ort.InferenceSession(split.read_bytes(), options)), A + B)
