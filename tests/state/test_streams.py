"""Which inputs are state, what each kind of state does, and the calls of a stream."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decoders import CAPACITY, FORMS, decoder, feeds_for, greedy_tokens, with_names
from graphs import assert_close, data, onnx_runtime, op, weights
from text_models import floats, parse

import kiln

MACHINES = pytest.mark.parametrize("machine", ["cpu", "opencl", pytest.param("cuda", marks=pytest.mark.slow)])


@pytest.fixture(scope="module")
def model():
    return kiln.compile(decoder("concat"), state="auto")


def follow(source, pairs, first, steps, **options):
    """Holds a stream to ONNX Runtime, which is fed the state, from `first` on. Returns the stream."""
    stream = kiln.compile(source, state=pairs, **options).stream()
    reference, state = onnx_runtime(source), first
    for feeds in steps:
        expected = dict(
            zip((port.name for port in source.graph.output), reference(feeds | state), strict=True)
        )
        state = {name: expected.pop(output) for name, output in pairs.items()}
        assert_close(stream.run(feeds).values(), expected.values())
        assert_close([stream.state[name] for name in state], state.values())
    return stream


def counter(state, output):
    return with_names({"y": op.Neg(data(2, name="x")), output: op.Add(data(2, name=state), 1.0)})


@pytest.mark.parametrize(
    ("state", "output"),
    [
        ("past_key_values.0.decoder.key", "present.0.decoder.key"),
        ("past_key_values.3.value", "present_key_values.3.value"),
        ("past_key_12", "present_key_12"),
        ("past", "present"),
        ("key0", "next_key0"),
        ("state", "stateN"),
        ("h0", "hn"),
        ("c", "cn"),
        ("in_cache_2", "out_cache_2"),
        ("attn_cache", "attn_cache_out"),
    ],
)
def test_auto_pairs_what_exporters_name_so(state, output):
    [found] = kiln.compile(counter(state, output), state="auto").state
    assert (found.input.name, found.output) == (state, output)


@pytest.mark.parametrize(
    ("state", "output"),
    [("input", "output"), ("image_in", "image_out"), ("past.0.key", "present.1.key"), ("mea", "mean")],
)
def test_auto_pairs_nothing_else(state, output):
    with pytest.raises(kiln.Error, match=f"no input and output are named as state is.*'{state}'.*'{output}'"):
        kiln.compile(counter(state, output), state="auto")


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"missing": "y"}, "names the input 'missing', which the model lacks; it has 'x', 'h'"),
        ({"h": "missing"}, "names the output 'missing'"),
        ({"h": "y", "x": "y"}, "cannot be the next value of two inputs"),
        ({"h": "longer"}, r"'longer' is float32\[4\], so it cannot be the next value of input 'h'"),
        ("yes", 'must be "auto", or a mapping'),
    ],
)
def test_bad_pairs(state, message):
    x, h = data(2, name="x"), data(2, name="h")
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(with_names({"y": op.Add(x, h), "longer": op.Concat(x, h, axis=0)}), state=state)


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_a_cache_that_never_grows_needs_a_size(mode):
    written = op.TensorScatter(
        data(1, "room", 4, name="past"), data(1, 1, 4, name="x"), data(1, dtype="int64"), mode=mode
    )
    source = with_names({"present": written, "y": op.ReduceSum(written)})
    with pytest.raises(kiln.Error, match=r"(?s)never grows.*--dim room="):
        kiln.compile(source, state="auto")
    assert kiln.compile(source, state="auto", dims={"room": 9}).stream().state["past"].shape == (1, 9, 4)


def test_state_that_broadcasts_against_an_input_starts_with_its_batch():
    hn = op.Tanh(op.Add(data(None, 4, name="h"), data(None, 4, name="x")))
    for batch in (1, 3):
        steps = [{"x": floats(batch, 4, seed=seed)} for seed in range(2)]
        follow(with_names({"y": op.Neg(hn), "hn": hn}), {"h": "hn"}, {"h": np.zeros((batch, 4), "f")}, steps)


def test_state_whose_size_nothing_gives_is_refused():
    hn = op.Add(data("n", name="h"), data(name="x"))
    source = with_names({"y": op.ReduceSum(hn), "hn": hn})
    with pytest.raises(kiln.Error, match=r"(?s)state 'h' never grows along axis 0.*--dim n="):
        kiln.compile(source, state="auto")
    assert kiln.compile(source, state="auto", dims={"n": (2, 9)}).run({"x": np.array(3, "f")})["y"] == 6


@MACHINES
def test_a_recurrent_layer_starts_from_zeros_of_the_inputs_batch(machine, cuda):
    h, c = (data(1, None, 8, name=name) for name in "hc")
    y, hn, cn = op.LSTM(
        data("time", "batch", 5, name="x"),
        weights(1, 32, 5),
        weights(1, 32, 8),
        None,
        None,
        h,
        c,
        hidden_size=8,
        outputs=3,
    )
    zeros = np.zeros((1, 3, 8), "float32")
    steps = [{"x": floats(time, 3, 5)} for time in (4, 1, 2)]
    source = with_names({"y": y, "hn": hn, "cn": cn})
    stream = follow(source, {"h": "hn", "c": "cn"}, {"h": zeros, "c": zeros}, steps, target=machine)
    for length in (1, stream.length):
        with pytest.raises(kiln.ArgumentError, match="has no cache to truncate"):
            stream.truncate(length)
    assert stream.state["h"].any()
    stream.reset()
    assert not stream.state["h"].any()


@MACHINES
def test_states_that_feed_one_another_and_a_window_that_slides(machine, cuda):
    a, b, tail = data(3, name="a"), data(3, name="b"), data(2, 3, name="tail")
    x = data("new", 3, name="x")
    window = op.Concat(tail, x, axis=0)
    outputs = {"y": op.Mul(window, a), "a2": b, "b2": op.Add(a, op.ReduceSum(x, [0], keepdims=0))}
    source = with_names(outputs | {"tail2": op.Slice(window, [-2], [1 << 30], [0])})
    first = {"a": np.zeros(3, "f"), "b": np.zeros(3, "f"), "tail": np.zeros((2, 3), "f")}
    steps = [{"x": floats(new, 3)} for new in (1, 4, 2, 3)]
    follow(source, {name: f"{name}2" for name in first}, first, steps, target=machine)


@pytest.mark.parametrize("dims", [None, {"new": 4}, {"new": (2, 64)}])
def test_a_window_of_an_open_length_starts_empty(dims):
    window = op.Concat(data("past", name="tail"), data("new", name="x"), axis=0)
    source = with_names({"y": op.ReduceMean(window), "tail2": op.Slice(window, [-2], [1 << 30])})
    follow(source, {"tail": "tail2"}, {"tail": floats(0)}, [{"x": floats(4)}] * 2, dims=dims)


def test_a_branch_may_clear_a_cache():
    source = parse("""g (float[past] s, float[n] x, bool go) => (float[] y, float[] t) <int64[1] zero = {0}> {
      t = If (go) <then_branch = a () => (float[] u) { u = Concat <axis = 0> (s, x) },
                   else_branch = b () => (float[] v) { v = Slice (s, zero, zero) }>
      y = ReduceSum (s)
    }""")
    steps = [{"x": floats(2), "go": np.array(go)} for go in (True, False, True, True)]
    follow(source, {"s": "t"}, {"s": floats(0)}, steps)


def test_caches_of_different_lengths():
    x = data(1, 1, 1, name="x")
    caches = {
        "present.slow": op.Concat(data(1, "slow", 1, name="past.slow"), x, axis=1),
        "present.fast": op.Concat(data(1, "fast", 1, name="past.fast"), op.Tile(x, [1, 2, 1]), axis=1),
        "present.fixed": op.TensorScatter(data(1, 8, 1, name="past.fixed"), x),
    }
    stream = kiln.compile(with_names({"y": op.Neg(x)} | caches), state="auto").stream()
    for _ in range(2):
        stream.run({"x": floats(1, 1, 1)})
    assert stream.length == 4
    with pytest.raises(kiln.ArgumentError, match=r"'past\.slow' has 2 positions, and another has 4"):
        stream.truncate(2)


@pytest.mark.parametrize(
    ("length", "options", "message"),
    [
        ("new", {}, r"(?s)and that of its new part 'new'.*--separate past"),
        ("old", {"dims": {"old": (1, 8)}}, "starts empty, so the range of 'old' must start at 0"),
        (3, {}, "has the fixed extent 3 along axis 0, but its next value would have 5"),
    ],
)
def test_a_cache_that_could_not_grow(length, options, message):
    present = op.Concat(data(length, name="past"), data("new", name="x"), axis=0)
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(with_names({"y": op.Neg(present), "present": present}), state="auto", **options).run(
            {"x": floats(2)}
        )


def test_an_input_with_a_default_is_no_state():
    source = parse("g (float[1] h, float[1] x) => (float[1] hn) <float[1] h = {5}> { hn = Add (h, x) }")
    with pytest.raises(kiln.Error, match=r"(?s)has a default value.*--override h"):
        kiln.compile(source, state={"h": "hn"})
    with pytest.raises(TypeError, match='state must be "auto", or a mapping'):
        kiln.compile(source, state=True)


MERGED = """
decoder (float[1, new, 4] x, float[1, heard, 4] sound, bool[1] use_cache_branch,
         float[1, past, 4] past_self, float[1, known, 4] past_cross)
     => (float[] y, float[] present_self, float[] present_cross) {
  y, present_self, present_cross = If (use_cache_branch) <
    then_branch = later () => (float[] a, float[] grown, float[] nothing) {
      fresh = Tanh (x)
      grown = Concat <axis = 1> (past_self, fresh)
      nothing = Constant <value = float[0, 1, 4] {}> ()
      own = ReduceSum (grown)
      other = ReduceSum (past_cross)
      a = Add (own, other)
    },
    else_branch = first () => (float[] b, float[] begun, float[] keys) {
      begun = Tanh (x)
      keys = Neg (sound)
      own_first = ReduceSum (begun)
      other_first = ReduceSum (keys)
      b = Add (own_first, other_first)
    }>
}"""


@MACHINES
def test_a_merged_decoder_keeps_what_a_branch_leaves_empty(machine, cuda):
    model = kiln.compile(parse(MERGED), state="auto", target=machine)
    assert [state.axis for state in model.state] == [1, None]
    stream, sound, x = model.stream(), floats(1, 7, 4), floats(1, 9, 4)

    def step(start, end):
        feeds = {"x": x[:, start:end], "sound": sound, "use_cache_branch": np.array([start > 0])}
        np.testing.assert_allclose(stream.run(feeds)["y"], np.tanh(x[:, :end]).sum() - sound.sum(), atol=1e-4)
        assert_close(stream.state.values(), [np.tanh(x[:, :end]), -sound])

    for start, end in [(0, 3), (3, 4), (4, 9), (0, 2), (2, 6)]:
        step(start, end)
    stream.truncate(3)
    step(3, 5)
    with pytest.raises(kiln.ArgumentError, match="state 'past_cross' is no cache, and has changed"):
        stream.truncate(1)


def test_a_cache_whose_old_rows_are_read_again_is_not_overwritten():
    past = data(1, 6, 4, name="past")
    present = op.TensorScatter(past, data(1, 2, 4, name="x"), data(1, dtype="int64", name="at"))
    source = with_names({"y": op.Sub(present, past), "present": present})
    steps = [{"x": floats(1, 2, 4, seed=at), "at": np.array([at])} for at in (0, 1, 4, 3)]
    follow(source, {"past": "present"}, {"past": np.zeros((1, 6, 4), "f")}, steps)


@pytest.mark.parametrize("form", FORMS)
def test_a_step_neither_copies_its_cache_nor_leaves_a_mask_in_memory(form):
    text = kiln.emit(decoder(form), "graph", state="auto")
    long = str(CAPACITY) if form == "scatter" else "past"
    kernels = [kernel for kernel in text.split("\n\n") if kernel.startswith("k") and "softmax" not in kernel]
    results = [line.partition("] = ")[0] for kernel in kernels for line in kernel.splitlines()[1:]]
    assert any(result.lstrip().startswith("state[") for result in results)
    assert [result for result in results if long in result and (": 16" in result or ": new," in result)] == []


def test_state_is_neither_fed_nor_returned(model):
    assert [port.name for port in model.inputs + model.outputs] == ["input_ids", "attention_mask", "logits"]
    with pytest.raises(kiln.ArgumentError, match=r"'past_key_values\.0\.key' is state"):
        model.stream().run(feeds_for([1]) | {"past_key_values.0.key": floats(1)})


def test_a_models_own_run_starts_afresh_each_time(model):
    expected = model.stream().run(feeds_for([1, 2]))["logits"]
    for _ in range(2):
        np.testing.assert_array_equal(model.run(feeds_for([1, 2]))["logits"], expected)


def test_a_model_without_state_has_no_streams():
    with pytest.raises(kiln.ArgumentError, match=r"(?s)has no state.*--state auto"):
        kiln.compile(counter("a", "b")).stream()


def test_refusals_leave_the_stream_as_it_was(model):
    stream = model.stream()
    stream.run(feeds_for([1, 2, 3]))
    before = stream.state
    pair = {name: np.repeat(feed, 2, 0) for name, feed in feeds_for([4], 3).items()}
    with pytest.raises(kiln.ArgumentError, match=r"(?s)batch = 2, but the stream's state .* has 1.*reset"):
        stream.run(pair)
    for length in (-1, 4):
        with pytest.raises(kiln.ArgumentError, match=f"of the length 3 to {length}"):
            stream.truncate(length)
    name = model.state[0].input.name
    for values, message in [
        ({}, "is missing"),
        (before | {"other": floats(1)}, "has no state 'other'"),
        (before | {name: before[name].astype("f8")}, "must be float32"),
        (before | {name: before[name][:, :1]}, r"must have the shape \[batch, 2, past, 16\]"),
    ]:
        with pytest.raises(kiln.ArgumentError, match=message):
            stream.state = values
    assert stream.length == 3
    assert_close(stream.state.values(), before.values(), (0, 0))


def test_state_moves_to_a_stream_of_a_saved_or_pickled_model(model, tmp_path):
    stream = model.stream()
    stream.state = model.stream().state
    stream.run(feeds_for([5, 6, 7]))
    model.save(tmp_path / "decoder.kiln")
    others = [
        other.stream() for other in (kiln.load(tmp_path / "decoder.kiln"), pickle.loads(pickle.dumps(model)))
    ]
    for other in others:
        other.state = stream.state
    expected = stream.run(feeds_for([8], 3))["logits"]
    for other in others:
        np.testing.assert_array_equal(other.run(feeds_for([8], 3))["logits"], expected)


def test_many_streams_run_at_once(model):
    def generate(first):
        stream, tokens = model.stream(), [first]
        for seen in range(300):
            tokens.append(int(stream.run(feeds_for(tokens[-1:], seen))["logits"].argmax()))
        return tokens

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(generate, range(6))) == list(map(generate, range(6)))


ENDLESS = """
spin (int64 trips, float[1, new, 4] x, float[1, past, 4] past) => (float[] y, float[] present) {
  present = Concat <axis = 1> (past, x)
  sum = ReduceSum <keepdims = 0> (present)
  y = Loop (trips, , sum) <body = step (int64 i, bool go, float before) => (bool on, float after) {
    on = Identity (go)
    after = Tanh (before)
  }>
}"""


def test_a_stream_is_for_one_thread_at_a_time_and_outlives_a_stop():
    stream, stop, x = kiln.compile(parse(ENDLESS), state="auto").stream(), kiln._core.Stop(), floats(1, 2, 4)
    stream.run({"trips": np.array(1), "x": x})
    has_begun = threading.Event()

    def spin():
        has_begun.set()
        return stream.run({"trips": np.array(1 << 30), "x": x})

    with ThreadPoolExecutor(1) as pool:
        spinning = pool.submit(stop.call, spin)
        has_begun.wait()
        # Reading the length keeps the GIL, so it cannot be what the run finds in its way.
        with pytest.raises(kiln.ArgumentError, match="another thread is using the stream"):
            while not spinning.done():
                assert stream.length == 2
        stop.is_requested = True
        with pytest.raises(kiln.Error, match="stopped on request"):
            spinning.result()
    np.testing.assert_array_equal(stream.state["past"], x)


@pytest.mark.parametrize("form", FORMS)
def test_only_the_last_position(form):
    whole, last = (
        kiln.compile(decoder(form), state="auto", last_position=names).stream() for names in ([], ["logits"])
    )
    for feeds in (feeds_for(range(20)), feeds_for([3], 20)):
        assert_close(last.run(feeds).values(), [whole.run(feeds)["logits"][:, -1:]])
    text = kiln.emit(decoder(form), "graph", state="auto", last_position="logits")
    assert "m: 1, n: 50] = sum" in text


@pytest.mark.parametrize(
    ("name", "message"), [("missing", "which the model lacks"), ("y", r"needs \[batch, positions")]
)
def test_a_bad_last_position(name, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(counter("a", "b"), last_position=[name])


@pytest.mark.slow
def test_a_model_with_state_can_be_tuned(tmp_path):
    options = {"state": "auto", "last_position": "logits"}
    kiln.tune(decoder("concat"), tmp_path / "tuning.db", budget=15, inputs=feeds_for(range(40)), **options)
    stream = kiln.compile(decoder("concat"), tuning=tmp_path / "tuning.db", **options).stream()
    assert stream.run(feeds_for([1, 2, 3]))["logits"].argmax() == greedy_tokens("concat", [1, 2, 3], 1)[0]
