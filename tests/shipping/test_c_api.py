"""The C interface, called as C calls it."""

import contextlib
import ctypes
import itertools
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import c_api
import numpy as np
import onnx
import pytest
import sample_models
from c_api import UNKNOWN, Context, Status, call, get, raw, view_of
from decoders import PlainStream, decoder, feeds_for
from graphs import Graph, assert_close, data, onnx_runtime, op, weights

import kiln

FILL = 0xA5


class Case:
    """A model that the C library has loaded, and ONNX Runtime's results for it."""

    def __init__(self, path, model, **options):
        self.path = path
        compiled = kiln.compile(model, **options)
        compiled.save(path)
        self.names = [port.name for port in compiled.outputs]
        self.oracle = onnx_runtime(model)
        self.model = get("model_load", str(path), 2)

    def __del__(self):
        raw["model_free"](self.model)

    def assert_outputs(self, context, feeds):
        assert_close([context.output(name) for name in self.names], self.oracle(feeds))


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("models"), itertools.count()
    return lambda model, **options: Case(folder / f"{next(numbers)}.kiln", model, **options)


PRODUCT = op.MatMul(data("batch", 19, name="x"), weights(19, 19), name="y")
DENSE = Graph(PRODUCT, op.ArgMax(PRODUCT, axis=1, keepdims=0, name="best"))
NONZERO = Graph(op.NonZero(data("n", dtype="int32", name="x"), name="y"))


@pytest.fixture(scope="module")
def dense(make):
    return make(DENSE.model, dims={"batch": (1, 64)})


@contextlib.contextmanager
def fails(status, message):
    with pytest.raises(c_api.Failure, match=message) as caught:
        yield
    assert caught.value.status == status


def aligned_bytes(size, offset=0):
    """Memory that starts `offset` bytes after a multiple of 64."""
    block = np.full(size + 128, FILL, "uint8")
    return block[-block.ctypes.data % 64 + offset :][:size]


def test_the_version_is_the_package_s():
    assert raw["version"]().decode() == kiln.__version__


def test_a_model_describes_itself(dense):
    info = get("model_describe", dense.model).contents
    ports = [*info.inputs[: info.input_count], *info.outputs[: info.output_count]]
    assert [
        (port.name, port.dtype, port.shape[: port.rank], port.shape_text[: port.rank])
        for port in (pointer.contents for pointer in ports)
    ] == [
        (b"x", onnx.TensorProto.FLOAT, [UNKNOWN, 19], [b"batch", b"19"]),
        (b"y_0", onnx.TensorProto.FLOAT, [UNKNOWN, 19], [b"batch", b"19"]),
        (b"best_0", onnx.TensorProto.INT64, [UNKNOWN], [b"batch"]),
    ]
    dim = info.dims[0].contents
    assert (info.dim_count, dim.name, dim.min, dim.max) == (1, b"batch", 1, 64)
    assert info.target.decode() == kiln.load(dense.path).target


def test_every_type_has_onnx_s_number(make):
    graph = Graph(*(op.Identity(data(3, dtype=dtype)) for dtype in sample_models.DTYPES))
    case = make(graph.model)
    context = Context(case.model)
    context.run(graph.feeds())
    case.assert_outputs(context, graph.feeds())


@pytest.mark.parametrize("kind", ["cpu", "opencl"])
@pytest.mark.parametrize("offset", [0, 8, 1])
def test_outputs_fill_the_start_of_their_buffers_and_nothing_else(make, kind, offset):
    case = make(DENSE.model, target=kind)
    context = Context(case.model)
    buffers = {name: aligned_bytes(7 * 19 * 4, offset) for name in case.names}
    for name, buffer in buffers.items():
        context.set_output(name, buffer)
    for batch in (7, 1, 3):
        for buffer in buffers.values():
            buffer[:] = FILL
        context.run(DENSE.feeds(batch=batch))
        case.assert_outputs(context, DENSE.feeds(batch=batch))
        for name, buffer in buffers.items():
            assert context.tensor(name).data == buffer.ctypes.data
            assert (buffer[context.tensor(name).byte_size :] == FILL).all()


def test_cpu_kernels_write_straight_into_a_buffer(make):
    """A copy would come from fresh memory, whose pages fault when they are first written."""

    def page_faults(context):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        context.run({"x": x})
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    vector = data("n", name="x")
    case = make(Graph(op.Mul(op.Unsqueeze(vector, [1]), vector, name="y")).model)
    x, buffer = np.full(6000, 3, "float32"), np.ones((6000, 6000), "float32")
    with_buffer, without = Context(case.model), Context(case.model)
    with_buffer.set_output("y_0", buffer)
    with_buffer.run({"x": x[:1000]})  # This starts the workers.
    assert page_faults(with_buffer) < page_faults(without) / 2
    assert (buffer == 9).all()


def test_bad_data_fails_the_run(make):
    case = make(Graph(op.Gather(weights(100, 8), data(2, dtype="int64", name="x"), name="embed")).model)
    context = Context(case.model)
    with fails(Status.RUN_FAILED, r"'embed' \(Gather\): the index 50256 is outside the range -100 to 99"):
        context.run({"x": np.array([3, 50256])})
    feeds = {"x": np.array([3, -100])}
    context.run(feeds)
    case.assert_outputs(context, feeds)


def test_a_failed_run_leaves_the_context_fit_for_another(make):
    x = data(2, 4, name="x")
    k = op.Cast(op.Reshape(op.ReduceMax(x), [1]), to=onnx.TensorProto.INT64)
    case = make(Graph(op.TopK(x, k, outputs=2)[0]).model)
    context = Context(case.model)
    with fails(Status.RUN_FAILED, "TopK"):
        context.run({"x": np.full((2, 4), 100, "float32")})
    feeds = {"x": np.arange(-5, 3, dtype="float32").reshape(2, 4)}
    context.run(feeds)
    case.assert_outputs(context, feeds)


def test_shapes_are_known_before_a_run(dense):
    context = Context(dense.model)
    context.set_inputs(DENSE.feeds(batch=5))
    call("context_infer_shapes", context.handle)
    tensor = context.tensor("y_0")
    assert (tensor.shape[: tensor.rank], tensor.byte_size, tensor.data) == ([5, 19], 5 * 19 * 4, None)


@pytest.mark.parametrize("kind", ["cpu", "opencl"])
def test_an_output_whose_size_depends_on_data(make, kind):
    case = make(NONZERO.model, target=kind)
    context = Context(case.model)
    few, many, none = ({"x": np.arange(9, dtype="int32") // step} for step in (6, 1, 9))
    context.set_inputs(few)
    call("context_infer_shapes", context.handle)
    assert (context.tensor("y_0").shape[:2], context.tensor("y_0").byte_size) == ([1, UNKNOWN], UNKNOWN)

    buffer = np.full(4, -1, "int64")
    context.set_output("y_0", buffer)
    with fails(
        Status.BUFFER_TOO_SMALL, r"'y_0' has the shape \[1, 8\] and takes 64 bytes, but its buffer has 32"
    ):
        context.run(many)
    case.assert_outputs(context, many)
    context.run(none)
    case.assert_outputs(context, none)
    context.run(few)
    assert buffer.tolist() == [6, 7, 8, -1]


def test_an_output_whose_rank_depends_on_data(make):
    case = make(Graph(op.Squeeze(op.NonZero(data(4, name="x")), name="y")).model)
    context = Context(case.model)
    for values, rank in [([0, 1, 0, 1], 1), ([0, 0, 1, 0], 0)]:
        feeds = {"x": np.float32(values)}
        context.run(feeds)
        assert context.tensor("y_0").rank == rank
        case.assert_outputs(context, feeds)


def test_an_output_that_a_loop_grows(make):
    case = make(
        sample_models.parse("""
            grow (float[1] x, int64 trips) => (float[n] y) {
              go = Constant<value = bool {1}>()
              y = Loop(trips, go, x) <body = step (int64 i, bool on, float[m] a) => (bool next, float[k] b) {
                next = Identity(on)
                doubled = Add(a, a)
                b = Concat<axis = 0>(a, doubled)
              }>
            }""")
    )
    context = Context(case.model)
    buffer = np.zeros(8, "float32")
    context.set_output("y", buffer)
    for trips in (0, 3, 4, 1):
        feeds = {"x": np.ones(1, "float32"), "trips": np.array(trips)}
        with fails(Status.BUFFER_TOO_SMALL, "64 bytes") if trips == 4 else contextlib.nullcontext():
            context.run(feeds)
        case.assert_outputs(context, feeds)
        assert (context.tensor("y").data == buffer.ctypes.data) == (trips != 4)


def test_an_output_that_the_context_holds_may_feed_the_next_run(dense):
    context = Context(dense.model)
    context.run(DENSE.feeds(batch=3))
    for _ in range(3):
        expected = context.output("y_0").copy()
        context.run({"x": context.output("y_0")})
        dense.assert_outputs(context, {"x": expected})


def test_contexts_run_at_once_and_outlive_their_model(dense):
    model = get("model_load", str(dense.path), 2)
    contexts = [Context(model) for _ in range(4)]
    raw["model_free"](model)

    def work(context, batch):
        feeds = DENSE.feeds(batch=batch)
        for _ in range(200):
            context.run(feeds)
        dense.assert_outputs(context, feeds)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, contexts, (1, 7, 17, 64)))


def test_contexts_share_the_weights(make):
    def resident_bytes():
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * 4096

    graph = Graph(op.MatMul(data(1, 1024), weights(1024, 2048)))
    case = make(graph.model)
    before = resident_bytes()
    contexts = [Context(case.model) for _ in range(16)]
    for context in contexts:
        context.run(graph.feeds())
    assert resident_bytes() - before < case.path.stat().st_size


@pytest.mark.parametrize(("loader", "offset"), [("model_load_memory", 1), ("model_borrow_memory", 0)])
def test_loading_from_memory(dense, loader, offset):
    memory = aligned_bytes(dense.path.stat().st_size, offset)
    memory[:] = np.fromfile(dense.path, "uint8")
    model = get(loader, memory.ctypes, memory.nbytes, 1)
    context = Context(model)
    raw["model_free"](model)
    feeds = DENSE.feeds(batch=2)
    context.run(feeds)
    dense.assert_outputs(context, feeds)

    memory[:] = 0  # Only a borrower reads its weights from here.
    context.run(feeds)
    assert context.output("y_0").any() == (loader == "model_load_memory")


@pytest.mark.parametrize("loader", ["model_load", "model_load_shared"])
def test_only_a_shared_model_stays_in_its_file(dense, tmp_path, loader):
    path = tmp_path / "copy.kiln"
    path.write_bytes(dense.path.read_bytes())
    model = get(loader, str(path), 1)
    assert (str(path) in Path("/proc/self/maps").read_text()) == (loader == "model_load_shared")
    if loader == "model_load":
        path.write_bytes(b"")
    context = Context(model)
    raw["model_free"](model)
    feeds = DENSE.feeds(batch=2)
    context.run(feeds)
    dense.assert_outputs(context, feeds)


def test_failures_to_load(dense, tmp_path):
    with fails(Status.CANNOT_READ, "absent.kiln: cannot read the file: No such file"):
        get("model_load", str(tmp_path / "absent.kiln"), 0)
    with fails(Status.INVALID_MODEL, "test_c_api.py: this is not a .kiln file"):
        get("model_load", __file__, 0)
    with fails(Status.INVALID_MODEL, "truncated"):
        get("model_load_memory", dense.path.read_bytes(), 100, 0)
    with fails(Status.INVALID_ARGUMENT, "threads"):
        get("model_load", str(dense.path), -1)
    with fails(Status.INVALID_ARGUMENT, "multiple of 64"):
        get("model_borrow_memory", aligned_bytes(100, 8).ctypes, 100, 0)


def test_a_model_for_another_machine_is_described_and_not_run(make):
    case = make(DENSE.model, target="cpu:arch=aarch64")
    assert get("model_describe", case.model).contents.target == b"cpu:arch=aarch64"
    with fails(Status.CANNOT_RUN_HERE, "aarch64"):
        Context(case.model)


def test_running_out_of_memory(make):
    x = data("n", name="x")
    case = make(Graph(op.Mul(op.Unsqueeze(x, [1]), x)).model)
    with fails(Status.OUT_OF_MEMORY, "out of memory"):
        Context(case.model).run({"x": np.zeros(1 << 24, "float32")})


def test_wrong_inputs_leave_the_context_fit_for_right_ones(dense):
    context = Context(dense.model)
    feeds = DENSE.feeds(batch=2)
    for wrong, message in [
        ({}, "input 'x' is missing"),
        ({"z": feeds["x"]}, "no input 'z'; it has 'x'"),
        ({"x": feeds["x"].astype("float64")}, "must be float32"),
        ({"x": feeds["x"][0]}, r"rank 1 .* x: float32\[batch, 19\]"),
        ({"x": np.zeros((2, 18), "float32")}, r"must have the shape \[batch, 19\]"),
        (DENSE.feeds(batch=65), "outside the range 1..64"),
    ]:
        with fails(Status.INVALID_ARGUMENT, message):
            context.run(wrong)
    with fails(Status.INVALID_ARGUMENT, "outside the range 1..64"):
        call("context_infer_shapes", context.handle)
    context.run(feeds)
    dense.assert_outputs(context, feeds)


def test_a_failure_leaves_no_stale_input_or_output(dense):
    context = Context(dense.model)
    x = DENSE.feeds(batch=2)["x"]
    for dtype, extents, size, message in [
        (1, (2, 19), 38, r"has 38 bytes, but float32\[2, 19\] takes 152"),
        (8, (2, 19), 152, "8 is not a kiln_dtype"),
        (1, (-2, 19), 152, "negative"),
    ]:
        context.run({"x": x})
        with fails(Status.INVALID_ARGUMENT, message):
            call(
                "context_set_input",
                context.handle,
                "x",
                dtype,
                (ctypes.c_int64 * 2)(*extents),
                2,
                x.ctypes,
                size,
            )
        with fails(Status.INVALID_ARGUMENT, "is missing"):
            context.run({})
        with fails(Status.INVALID_ARGUMENT, "there are no outputs"):
            context.tensor("y_0")


def test_buffers_may_not_overlap(dense):
    context = Context(dense.model)
    memory = np.zeros((3, 19), "float32")
    context.set_output("y_0", memory[1:])
    with fails(Status.INVALID_ARGUMENT, "output 'y_0' overlaps input 'x'"):
        context.run({"x": memory[:2]})
    context.run({"x": memory[:1]})
    context.set_output("best_0", memory[2])
    with fails(Status.INVALID_ARGUMENT, "'best_0' overlaps that of output 'y_0'"):
        context.run({})


@pytest.mark.parametrize(
    "name", [name for name, types in c_api.FUNCTIONS.items() if types[0] is ctypes.c_int32]
)
def test_null_is_refused(name):
    with fails(Status.INVALID_ARGUMENT, "is NULL"):
        call(name, *(kind() for kind in c_api.FUNCTIONS[name][1:]))


def test_a_failure_gives_null_and_a_message_to_its_own_thread():
    model = ctypes.c_void_p(1)
    assert raw["model_load"](None, 0, ctypes.byref(model)) == Status.INVALID_ARGUMENT
    assert model.value is None
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(raw["last_error"]).result() == b""
    assert raw["last_error"]() == b"the argument 'path' is NULL"


def test_the_devices_are_those_of_the_compiler():
    listed = get("list_devices").contents
    devices = [pointer.contents for pointer in listed.devices[: listed.device_count]]
    assert [
        (
            device.kind.decode(),
            device.number,
            [text.decode() for text in device.targets[: device.target_count]],
        )
        for device in devices
    ] == [(device.kind, device.number, list(device.targets)) for device in kiln.devices()]


def test_a_context_of_a_model_with_state_is_a_stream(make):
    case = make(decoder("concat"), state="auto")
    info = get("model_describe", case.model).contents
    names = [port.contents.name.decode() for port in info.states[: info.state_count]]
    context, theirs = Context(case.model), PlainStream(case.oracle, "concat")

    def step(context, tokens):
        feeds = feeds_for(tokens, context.length())
        context.set_inputs(feeds)
        call("context_infer_shapes", context.handle)
        assert context.tensor("logits").shape[1] == len(tokens)
        context.run(feeds)
        assert_close([context.output("logits")], theirs.run(feeds).values(), (1e-4, 1e-4))
        states = get("context_get_state", context.handle)[: info.state_count]
        assert_close([view_of(state.contents) for state in states], map(theirs.state.get, names))

    step(context, [1, 2, 3])
    twin = context.fork()
    step(context, [4])
    with fails(Status.INVALID_ARGUMENT, "of the length 4 to 5"):
        call("context_truncate", context.handle, 5)
    call("context_reset", context.handle)
    assert (context.length(), twin.length()) == (0, 3)

    del context
    call("context_truncate", twin.handle, 2)
    theirs.truncate(2)
    step(twin, [5, 6])

    restored = Context(case.model)
    with fails(Status.INVALID_ARGUMENT, r"has 1024 bytes, but float32\[1, 2, 4, 16\] takes 512"):
        restored.set_state([theirs.state[name].astype("float64") for name in names])
    restored.set_state([theirs.state[name] for name in names])
    restored.set_output("logits", aligned_bytes(8))
    with fails(Status.BUFFER_TOO_SMALL, "takes 200 bytes"):
        restored.run(feeds_for([7], 4))
    assert (restored.length(), restored.tensor("logits").byte_size) == (4, 200)
    call("context_set_output", restored.handle, "logits", None, 0)
    step(restored, [7])


def test_the_calls_of_a_stream_need_state(dense):
    context = Context(dense.model)
    for use in (context.length, context.fork, lambda: call("context_reset", context.handle)):
        with fails(Status.INVALID_ARGUMENT, "the model has no state"):
            use()
