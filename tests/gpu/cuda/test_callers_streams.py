"""Runs that share the device with another library's streams.

The emulator does a stream's work only when something waits for it, so a missing wait gives a wrong result,
and a needless one leaves a stream idle.
"""

import weakref

import numpy as np
import pytest
from decoders import decoder, feeds_for, with_names
from device_tensors import (
    LEGACY_STREAM,
    OnDevice,
    address_of,
    calls_of,
    capturing,
    download,
    is_idle,
    new_stream,
    queue_download,
    wait,
)
from graphs import Graph, assert_close, data, op
from numpy.testing import assert_array_equal

import kiln

pytestmark = pytest.mark.usefixtures("cuda")

X = np.arange(-6, 6, dtype="float32").reshape(3, 4)
ALLOCATIONS = {"cuMemAlloc_v2", "cuMemFree_v2", "cuMemHostAlloc", "cuMemFreeHost", "cuEventCreate"}
WAITS = {"cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "pageable"}


def expected(x):
    return x - x.max(axis=0)


def compile_centring():
    """Two kernels, with the arena between them."""
    x = data("n", 4, name="x")
    model = kiln.compile(with_names({"y": op.Sub(x, op.ReduceMax(x, [0]))}), target="cuda")
    assert len(model.launches) > 1
    return model


@pytest.fixture
def run():
    model = compile_centring()
    return lambda x, stream=None: model.run({"x": x}, cuda_stream=stream)["y"]


@pytest.fixture(scope="module")
def growing():
    """Its cache gains the rows of x, and y is their sum so far."""
    present = op.Concat(data("past", 4, name="past"), data("new", 4, name="x"), axis=0)
    source = with_names({"y": op.ReduceSum(present, [0], keepdims=0), "present": present})
    return kiln.compile(source, target="cuda", state="auto")


@pytest.mark.parametrize("default", [0, LEGACY_STREAM, 2], ids=["null", "legacy", "per thread"])
def test_the_default_streams(run, default):
    assert_array_equal(download(run(OnDevice(X), default), new_stream()), expected(X))


def test_an_output_is_ready_on_whichever_stream_takes_it(run):
    x, stream = OnDevice(X), new_stream()
    y = run(x, stream)
    assert (x.stream, type(y), y.shape, y.dtype) == (stream, kiln.CudaTensor, X.shape, X.dtype)
    assert_array_equal(download(y, new_stream()), expected(X))
    assert_array_equal(download(run(run(x, stream), new_stream())), expected(X))
    assert_array_equal(download(run(run(x, stream))), expected(X))


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_read_that_is_still_queued_is_not_overwritten(run, is_queued):
    reader, stream = new_stream(), new_stream() if is_queued else None
    first = run(OnDevice(X), stream)
    address, read = address_of(first), queue_download(first, reader)
    del first
    second = run(OnDevice(2 * X), stream)
    assert address_of(second) == address
    assert_array_equal(download(second), expected(2 * X))
    wait(reader)
    assert_array_equal(read, expected(X))


def test_memory_outlives_its_model_until_the_last_read():
    model, stream, reader = compile_centring(), new_stream(), new_stream()
    y = model.run({"x": OnDevice(X)}, cuda_stream=stream)["y"]
    del model
    read = queue_download(y, reader)
    del y
    wait(reader)
    assert_array_equal(read, expected(X))


def test_runs_on_several_streams_take_turns_in_the_arena(run):
    """The arena and the copy of the input grow on the way, and the host's array changes at once."""
    inputs = [np.tile(X, (copies, 1)) * step for step, copies in enumerate([1, 1, 1, 400, 1], 1)]
    outputs = []
    for x in inputs:
        fed = x.copy()
        outputs.append(run(fed, new_stream()))
        fed[:] = np.nan
    for x, y in reversed(list(zip(inputs, outputs, strict=True))):
        assert_array_equal(download(y), expected(x))


@pytest.mark.emulated
def test_a_run_follows_the_last_one_on_another_stream(run):
    x, first, second = OnDevice(X), new_stream(), new_stream()
    kept = run(x, first)
    assert not is_idle(first)
    download(run(x, second), second)
    assert is_idle(first)
    assert_array_equal(download(kept), expected(X))


def test_an_input_is_held_until_its_run_has_ended(run):
    x, stream = OnDevice(X), new_stream()
    alive, y = weakref.ref(x), run(x, stream)
    del x
    assert alive() is not None
    assert_array_equal(download(y, stream), expected(X))
    run(X)
    assert alive() is None


@pytest.mark.emulated
def test_a_warm_run_on_a_stream_neither_waits_nor_allocates(run, tmp_path):
    x, stream = OnDevice(X), new_stream()
    for _ in range(4):
        y = run(x, stream)
        wait(stream)
    calls = calls_of(lambda: run(x, stream), tmp_path)
    assert (calls["cuGraphLaunch"], calls.keys() & (ALLOCATIONS | WAITS)) == (1, set())
    assert not is_idle(stream)
    assert_array_equal(download(y), expected(X))


@pytest.mark.emulated
@pytest.mark.parametrize("place", [np.array, OnDevice])
@pytest.mark.parametrize("held", [0, 1, 7])
def test_a_warm_run_waits_only_for_itself(run, tmp_path, place, held):
    x, unrelated = place(X), new_stream()
    OnDevice(X).__dlpack__(stream=unrelated)  # It gives that stream some work.
    outputs = []

    def loop():
        for _ in range(10):
            outputs.append(run(x))
            del outputs[: max(len(outputs) - held, 0)]

    loop()
    calls = calls_of(loop, tmp_path)
    assert {name: calls[name] for name in calls.keys() & (ALLOCATIONS | WAITS)} == {"cuStreamSynchronize": 10}
    assert not is_idle(unrelated)


@pytest.mark.parametrize("rows", [70_000, pytest.param(2_200_000, marks=pytest.mark.slow)])
def test_host_tensors_of_several_pieces_and_too_large_to_stage(rows):
    model = kiln.compile(with_names({"y": op.Neg(data("n", 4, name="x"))}), target="cuda")
    x = np.arange(4 * rows, dtype="float32").reshape(rows, 4)
    assert_array_equal(model.run({"x": x})["y"], -x)
    fed = x.copy()
    y = model.run({"x": fed}, cuda_stream=new_stream())["y"]
    fed[:] = 0
    assert_array_equal(download(y), -x)


def test_bad_data_fails_the_run_that_has_it():
    source = with_names({"y": op.Gather(data(3, 4, name="x"), data(1, dtype="int64", name="i"))})
    model, stream = kiln.compile(source, target="cuda"), new_stream()
    with pytest.raises(kiln.Error, match="7"):
        model.run({"x": OnDevice(X), "i": OnDevice(np.array([7]))}, cuda_stream=stream)
    y = model.run({"x": OnDevice(X), "i": OnDevice(np.array([2]))}, cuda_stream=stream)["y"]
    assert_array_equal(download(y), X[2:])


def test_state_follows_its_runs_from_stream_to_stream(growing):
    talk, other = growing.stream(), growing.stream()
    sums = [talk.run({"x": OnDevice(step * X)}, cuda_stream=new_stream())["y"] for step in range(1, 6)]
    twin = talk.fork()
    talk.run({"x": X}, cuda_stream=new_stream())
    talk.truncate(3)
    other.run({"x": X}, cuda_stream=new_stream())
    assert_array_equal(talk.run({"x": X})["y"], 2 * X.sum(axis=0))
    assert_array_equal(twin.state["past"], np.concatenate([step * X for step in range(1, 6)]))
    assert_array_equal(download(sums[-1]), 15 * X.sum(axis=0))


@pytest.mark.parametrize("ending", ["read", "reset"])
def test_state_waits_for_a_run_that_is_still_queued(growing, ending):
    talk, stream = growing.stream(), new_stream()
    talk.run({"x": np.tile(X, (2, 1))})
    talk.truncate(3)
    y = talk.run({"x": OnDevice(2 * X)}, cuda_stream=stream)["y"]
    if ending == "read":
        assert_array_equal(talk.state["past"], np.concatenate([X, 2 * X]))
    else:
        talk.reset()
    assert_array_equal(download(y, stream), 3 * X.sum(axis=0))


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("form", "graphs"),
    [
        ("concat", 1),
        pytest.param("attention", 1, marks=pytest.mark.slow),
        # These read from the device which rows they will write.
        pytest.param("group_query", 2, marks=pytest.mark.slow),
        pytest.param("scatter", 2, marks=pytest.mark.slow),
    ],
)
def test_steps_of_decoding_replay_the_same_graphs(form, graphs, tmp_path):
    streams = [
        kiln.compile(decoder(form), state="auto", target=target).stream() for target in ("cuda", "cpu")
    ]
    results = []

    def step(tokens, seen):
        results.append([stream.run(feeds_for(tokens, seen))["logits"] for stream in streams])

    step(list(range(40)), 0)
    for seen in range(40, 44):
        step([seen], seen)
    calls = calls_of(lambda: [step([seen], seen) for seen in range(44, 49)], tmp_path)
    assert calls["cuGraphLaunch"] == 5 * graphs
    assert calls.keys() & {*ALLOCATIONS, "cuLaunchKernel", "cuGraphInstantiateWithFlags", "pageable"} == set()
    assert_close(*zip(*results, strict=True), (1e-3, 1e-4))


@pytest.mark.parametrize("handle", [-1, True, 1.0, "default"])
def test_a_stream_is_named_by_its_handle(run, handle):
    with pytest.raises(TypeError, match="cuda_stream must be a CUDA stream's handle"):
        run(X, handle)


def test_a_model_for_a_cpu_takes_no_stream():
    model = kiln.compile(Graph(op.Neg(data(3, 4, name="x"))).model)
    with pytest.raises(kiln.ArgumentError, match="so it cannot run on a CUDA stream"):
        model.run({"x": X}, cuda_stream=0)


def test_a_sequence_cannot_stay_on_the_device():
    source = Graph(op.Neg(data(3, 4, name="x"))).model
    port = source.graph.output[0]
    source.graph.node.add(op_type="SequenceConstruct", input=[port.name], output=["all"])
    port.name = "all"
    port.ClearField("type")
    with pytest.raises(kiln.UnsupportedError, match="output 'all' is a sequence or an optional"):
        kiln.compile(source, target="cuda").run({"x": X}, cuda_stream=0)


def test_a_stream_that_is_being_captured_is_refused(run):
    stream = new_stream()
    y = run(X, stream)
    address = address_of(y)
    with capturing(stream):
        with pytest.raises(kiln.ArgumentError, match="is being captured"):
            run(X, stream)
        del y
    # Nothing tells when the graph will read the block that was let go.
    y = run(X, stream)
    assert address_of(y) != address
    assert_array_equal(download(y), expected(X))


def test_a_run_leaves_the_capture_of_another_stream_alone(run):
    x, stream = OnDevice(X), new_stream()
    with capturing(new_stream()):
        outputs = [run(x, stream), run(x)]
    for y in outputs:
        assert_array_equal(download(y), expected(X))


@pytest.mark.emulated
def test_a_stream_of_another_device_is_refused(monkeypatch):
    monkeypatch.setenv("KILN_EMU_ARCH", "sm_90,sm_90")
    with pytest.raises(kiln.ArgumentError, match="not in the primary context of the model's device"):
        compile_centring().run({"x": X}, cuda_stream=new_stream(device=1))
