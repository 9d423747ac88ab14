"""InferenceSession, side by side with ONNX Runtime's."""

import json
import multiprocessing
import queue
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from runtimes import AFFINE, encode, on_both, raises
from text_models import floats, parse

import kiln

X = floats(3, 2)
SHIFT, SCALE = np.float32([1, 2]), np.float32([3, 4])

CONTAINERS = encode("""g (seq(float[n]) parts, optional(float[2]) extra) =>
    (seq(float[n]) same, float[m] joined, bool has, optional(float[2]) passed) {
    same = Identity(parts)
    joined = ConcatFromSequence<axis = 0>(parts)
    has = OptionalHasElement(extra)
    passed = Identity(extra)
}""")

ENDLESS = encode("""g (int64 trips, float[64] x) => (float[64] y) {
    y = Loop(trips, "", x) <body = b (int64 i, bool go, float[64] a) => (bool again, float[64] b) {
        again = Identity(go)
        b = Sin(a)
    }>
}""")


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@on_both
def test_ports(ort):
    session = ort.InferenceSession(AFFINE)
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["n", 2])]
    assert described(session.get_overridable_initializers()) == [("shift", "tensor(float)", [2])]
    assert described(session.get_outputs()) == [
        (name, "tensor(float)", ["n", 2]) for name in ("shifted", "scaled")
    ]
    assert str(session.get_inputs()[0]) == "NodeArg(name='x', type='tensor(float)', shape=['n', 2])"
    assert [memory.name for memory in session.get_output_memory_infos()] == ["Cpu", "Cpu"]


@on_both
def test_metadata_outlives_the_file(ort, tmp_path):
    model = onnx.load_from_string(AFFINE)
    said = {"producer_name": "potter", "domain": "org.example", "description": "Glazes", "version": 7}
    model.producer_name, model.domain, model.doc_string, model.model_version = said.values()
    model.graph.doc_string = "Affine"
    onnx.helper.set_model_props(model, {"characters": "a\n陶", "empty": ""})
    onnx.save(model, tmp_path / "model.onnx")
    session = ort.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()
    said |= {"graph_name": "g", "graph_description": "Affine"}
    assert {field: getattr(session.get_modelmeta(), field) for field in said} == said
    assert session.get_modelmeta().custom_metadata_map == {"characters": "a\n陶", "empty": ""}


@on_both
def test_forms_of_feeds_and_names(ort):
    session = ort.InferenceSession(AFFINE)
    for feed in (X, X.tolist(), list(X), np.asfortranarray(X), ort.OrtValue.ortvalue_from_numpy(X)):
        assert_array_equal(session.run([], {"x": feed}), [X + SHIFT, X * SCALE])
    assert_array_equal(session.run(("scaled", "shifted"), {"x": X}), [X * SCALE, X + SHIFT])


@on_both
def test_a_feed_replaces_a_default_for_one_run(ort):
    session = ort.InferenceSession(AFFINE)
    assert_array_equal(session.run(["shifted"], {"x": X, "shift": SCALE}), [X + SCALE])
    assert_array_equal(session.run(["shifted"], {"x": X}), [X + SHIFT])


def test_a_default_can_be_made_an_input_or_a_constant():
    for keywords, inputs in [({"override": "shift"}, ["x", "shift"]), ({"values": {"shift": SCALE}}, ["x"])]:
        session = kiln.InferenceSession(AFFINE, **keywords)
        assert ([port.name for port in session.get_inputs()], session.get_overridable_initializers()) == (
            inputs,
            [],
        )


@on_both
def test_sequences_and_optionals(ort):
    session = ort.InferenceSession(CONTAINERS)
    assert described(session.get_inputs()) == [
        ("parts", "seq(tensor(float))", []),
        ("extra", "optional(tensor(float))", [2]),
    ]
    for absent in ({}, {"extra": None}):
        same, joined, has, passed = session.run(None, {"parts": [SHIFT, SCALE], **absent})
        assert (type(same), joined.tolist(), has, passed) == (list, [1, 2, 3, 4], False, None)
        assert_array_equal(same, [SHIFT, SCALE])
    assert_array_equal(session.run(["passed"], {"parts": [SHIFT], "extra": SCALE}), [SCALE])


@on_both
def test_a_sequence_passes_between_sessions_as_a_value(ort):
    maker = ort.InferenceSession(
        encode("g (float[2] x) => (seq(float[2]) s) { s = SequenceConstruct(x, x) }")
    )
    (parts,) = maker.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(SHIFT)})
    assert (parts.is_tensor_sequence(), parts.is_tensor(), parts.data_type()) == (
        True,
        False,
        "seq(tensor(float))",
    )
    with raises(ort, RuntimeError):
        parts.numpy()
    joined, passed = ort.InferenceSession(CONTAINERS).run_with_ort_values(
        ["joined", "passed"], {"parts": parts}
    )
    assert (joined.numpy().tolist(), passed.has_value()) == ([1, 2, 1, 2], False)


@on_both
@pytest.mark.parametrize(
    ("model", "error"),
    [
        ("absent.onnx", "NoSuchFile"),
        (__file__, "InvalidProtobuf"),
        (AFFINE[:-20], "InvalidProtobuf"),
        (b"", "InvalidArgument"),
        (encode("g (float[2] x) => (float[2] y) { y = Relu(x, x) }"), "InvalidGraph"),
        (3, TypeError),
    ],
    ids=["absent", "text", "truncated", "empty", "malformed", "number"],
)
def test_errors_of_loading(ort, model, error):
    with raises(ort, error):
        ort.InferenceSession(model)


def test_what_kiln_cannot_compile_is_not_implemented():
    with pytest.raises(kiln.UnsupportedError, match="Spindle") as raised:
        kiln.InferenceSession(parse("g (float[2] x) => (float[2] y) { y = local.Spindle(x) }"))
    assert raised.type is kiln.onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented


@on_both
def test_errors_of_running(ort):
    session = ort.InferenceSession(AFFINE)
    for error, *arguments in [
        (ValueError, None, {}),
        ("InvalidArgument", None, {"x": X, "y": X}),
        ("InvalidArgument", ["y"], {"x": X}),
        ("InvalidArgument", None, {"x": X.astype("float64")}),
        ("InvalidArgument", None, {"x": X[0]}),
        ("InvalidArgument", None, {"x": X.T}),
        (RuntimeError, None, {"x": [[1, 2], [3]]}),
        (TypeError, "scaled", {"x": X}),
        (TypeError, None, {"x": X}, "quickly"),
    ]:
        with raises(ort, error):
            session.run(*arguments)


@on_both
def test_errors_that_the_data_causes(ort):
    gather = ort.InferenceSession(encode("g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    with raises(ort, "InvalidArgument"):
        gather.run(None, {"x": SHIFT, "i": [7]})
    reshape = ort.InferenceSession(encode("g (float[2] x, int64[1] s) => (float[n] y) { y = Reshape(x, s) }"))
    with raises(ort, "Fail"):
        reshape.run(None, {"x": SHIFT, "s": [3]})


@on_both
def test_terminate_stops_a_run_and_those_after_it(ort):
    session, options = ort.InferenceSession(ENDLESS), ort.RunOptions()
    short, endless = ({"trips": np.array(trips), "x": floats(64)} for trips in (1, 2**60))
    expected = session.run(None, short, options)
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for feeds in (endless, short):
        with raises(ort, "Fail"):
            session.run(None, feeds, options)
    options.terminate = False
    assert_array_equal(session.run(None, short, options), expected)


@on_both
def test_run_async(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(AFFINE, options)

    def run(names, feeds):
        session.run_async(names, feeds, lambda *call: calls.put((threading.get_ident(), *call)), "mine")
        return calls.get(timeout=60)

    thread, outputs, data, error = run(["scaled"], {"x": X})
    assert (thread != threading.get_ident(), data, error) == (True, "mine", "")
    assert_array_equal(outputs, [X * SCALE])
    _, outputs, data, error = run(["total"], {"x": X})
    assert (outputs, data, "total" in error) == ([], "mine", True)
    with raises(ort, ValueError):
        run(None, {})


@on_both
def test_providers(ort):
    cpu = "CPUExecutionProvider"
    session = ort.InferenceSession(AFFINE, providers=[(cpu, {"arena_extend_strategy": "kSameAsRequested"})])
    assert (session.get_providers(), session.get_provider_options()) == ([cpu], {cpu: {}})
    with pytest.warns(match="TensorrtExecutionProvider"):
        session.set_providers(["TensorrtExecutionProvider"], [{"trt_fp16_enable": True}])
    assert session.get_providers() == [cpu]
    assert_array_equal(session.run(["scaled"], {"x": X}), [X * SCALE])
    for arguments in [([3],), ([cpu], [{}, {}]), ([(cpu, {})], [{}])]:
        with raises(ort, ValueError):
            ort.InferenceSession(AFFINE, None, *arguments, enable_fallback=0)


@on_both
def test_profiling(ort, tmp_path):
    idle = ort.InferenceSession(AFFINE)
    assert (idle.end_profiling(), idle.get_profiling_start_time_ns()) == ("", 0)

    options, before = ort.SessionOptions(), time.time_ns()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ort.InferenceSession(AFFINE, options)
    for _ in range(3):
        session.run(None, {"x": X})
    assert before <= session.get_profiling_start_time_ns() <= time.time_ns()
    path = Path(session.end_profiling())
    assert (list(tmp_path.glob("trace_*.json")), session.end_profiling()) == ([path], "")
    events = json.loads(path.read_text())
    (making,) = (event for event in events if event["name"] == "session_initialization")
    runs = [event for event in events if event["name"] == "model_run"]
    assert [run["ts"] >= making["ts"] + making["dur"] for run in runs] == [True] * 3

    path.unlink()
    ort.InferenceSession(AFFINE, options).run(None, {"x": X})
    (path,) = tmp_path.iterdir()
    assert "model_run" in path.read_text()


def draws(seed):
    kiln.onnxruntime.set_seed(seed)
    session = kiln.InferenceSession(encode("g (float[8] x) => (float[8] y) { y = RandomNormalLike(x) }"))
    return [session.run(None, {"x": floats(8)})[0].tolist() for _ in range(2)]


def test_a_seed_makes_runs_repeatable():
    # A seed lasts as long as its process, and other tests need one without.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (first, second), again, other = pool.map(draws, [-1, -1, 2])
    assert first != second
    assert again == [first, second] != other


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize(
    "name", ["InferenceSession", "SessionOptions", "RunOptions", "IOBinding", "OrtValue", "OrtDevice"]
)
def test_no_method_is_missing(name):
    assert public_names(getattr(onnxruntime, name)) == public_names(getattr(kiln.onnxruntime, name))
