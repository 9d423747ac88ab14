"""The interfaces of ONNX Runtime and of ONNX's test runner."""

import pickle
import sys
import unittest

import numpy as np
import onnx.backend.test
import onnxruntime
import opencl_names as cl
import pytest
from graphs import assert_close
from onnx import helper
from opencl_tools import call, shim
from text_models import floats, parse

import kiln

MODEL = parse("""g (float[batch, ?, 2] x, int64[1] axes) => (float[batch, ?, ?] sum, bool[batch, ?, 2] nan) {
    sum = ReduceSum(x, axes)
    nan = IsNaN(x)
}""")


def use(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(MODEL.SerializeToString(), options, providers=["CPUExecutionProvider"])
    feeds = {"x": floats(3, 7, 2), "axes": [1]}
    ports = [(port.name, port.type, port.shape) for port in session.get_inputs()]
    ports += [(port.name, port.type, len(port.shape)) for port in session.get_outputs()]
    return (ports, session.get_providers()), session.run(None, feeds) + session.run(["nan", "sum"], feeds)


def test_one_import_changes():
    (description, outputs), (expected_description, expected) = use(kiln), use(onnxruntime)
    assert description == expected_description
    assert_close(outputs, expected)


def test_threads_and_compile_options_reach_the_model():
    options = kiln.SessionOptions(intra_op_num_threads=3)
    session = kiln.InferenceSession(MODEL, options, dims={"batch": 2}, values={"axes": 1})
    assert [port.name for port in session.get_inputs()] == ["x"]
    model = session._runner.model
    assert (model.threads, model.inputs[0].shape[0]) == (3, 2)


def test_the_first_provider_that_is_here_is_taken():
    with pytest.warns(match="AbacusExecutionProvider is not used.*runs on CPUExecutionProvider") as seen:
        session = kiln.InferenceSession(
            MODEL, providers=["AbacusExecutionProvider", ("CPUExecutionProvider", {})]
        )
    assert [warning.filename for warning in seen] == [__file__]
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(kiln.Error, match="the model has no output 'total'"):
        session.run(["total"], {"x": floats(1, 1, 2), "axes": [1]})


def test_the_cpu_stands_in_unless_fallback_is_off():
    absent = ["AbacusExecutionProvider"]
    with pytest.warns(match="AbacusExecutionProvider is not used.*runs on CPUExecutionProvider"):
        session = kiln.InferenceSession(MODEL, providers=absent)
    with pytest.raises(kiln.Error, match="none of the providers"):
        kiln.InferenceSession(MODEL, providers=absent, enable_fallback=0)
    session.disable_fallback()
    with pytest.raises(kiln.Error, match="none of the providers"):
        session.set_providers(absent)
    session.enable_fallback()
    with pytest.warns(match="is not used") as seen:
        session.set_providers(absent)
    assert [warning.filename for warning in seen] == [__file__]


def test_set_providers_compiles_again():
    session = kiln.InferenceSession(MODEL, values={"axes": 1})
    feeds = {"x": floats(3, 7, 2)}
    expected = session.run(None, feeds)
    session.set_providers(["OpenCLExecutionProvider"], [{"device_id": 0}])
    assert session._runner.model.target.startswith("opencl")
    assert session.get_provider_options() == {"OpenCLExecutionProvider": {"device_id": "0"}}
    assert_close(session.run(None, feeds), expected)


def test_a_session_with_rules_pickles():
    session = kiln.InferenceSession(MODEL, values={"axes": 1}, rules=[lambda *_: False])
    twin, feeds = pickle.loads(pickle.dumps(session)), {"x": floats(3, 7, 2)}
    assert_close(twin.run(None, feeds), session.run(None, feeds))
    with pytest.raises(kiln.UnsupportedError, match="was pickled"):
        twin.set_providers(["OpenCLExecutionProvider"])


def test_the_shared_pool_has_its_own_threads(monkeypatch):
    monkeypatch.setattr(kiln.onnxruntime._environment.shared_pool, "threads", 0)
    kiln.onnxruntime.set_global_thread_pool_sizes(3, 1)
    options = kiln.SessionOptions(intra_op_num_threads=1, use_per_session_threads=False)
    assert kiln.InferenceSession(MODEL, options, values={"axes": 1})._runner.model.threads == 3


def test_a_target_that_displaces_a_provider_warns():
    with pytest.warns(match="CUDAExecutionProvider is not used, since target='cpu'"):
        kiln.InferenceSession(MODEL, providers=["CUDAExecutionProvider"], target="cpu")


@pytest.mark.filterwarnings("error")
def test_providers_that_are_here_give_no_warning():
    kiln.InferenceSession(MODEL, providers=kiln.get_available_providers())
    kiln.InferenceSession(MODEL, providers=["CPUExecutionProvider"], target="cpu:arch=x86-64")


@pytest.mark.parametrize(
    ("kind", "name", "order"),
    [
        (cl.TYPE_CPU, "Xeon", "CPU Adreno OpenCL"),
        (cl.TYPE_CPU | cl.TYPE_GPU, "Simulator", "CPU Adreno OpenCL"),
        (cl.TYPE_GPU, "Mali-G78", "OpenCL CPU Adreno"),
        (cl.TYPE_GPU, "QUALCOMM Adreno(TM) 740", "Adreno OpenCL CPU"),
    ],
)
def test_only_a_real_gpu_comes_before_the_cpu(kind, name, order):
    script = "import kiln; print(*kiln.get_available_providers())"
    listed = call([sys.executable, "-c", script], shim(info={cl.DEVICE_TYPE: kind, cl.DEVICE_NAME: name}))
    assert listed.replace("ExecutionProvider", "").removeprefix("CUDA ").strip() == order


def test_the_backend_runs_a_node():
    x = floats(2, 3)
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_close([kiln.backend.run_node(node, [x, np.float32(0)])["y"]], [np.minimum(x, 0)])


def test_the_backend_knows_what_it_takes():
    assert kiln.backend.is_compatible(MODEL)
    assert not kiln.backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = Spindle(x) }"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_onnx_runs_its_own_cases():
    runner = onnx.backend.test.BackendTest(kiln.backend).include("^test_(relu|if|reshape_zero_dim)_cpu$")
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert (result.errors, result.failures) == ([], [])
    assert result.testsRun - len(result.skipped) == 3
