"""No value in a tensor makes a kernel stray or trap, on any target.

Oclgrind checks every access, the CUDA emulator puts guard pages round its memory, and an index this far
out would fault on a CPU. The results are held to the interpreter, which checks each index too. A run that
refuses its data does so after its kernels.
"""

import random

import numpy as np
import pytest
from gpu_checks import CUDA, everywhere, run
from graphs import Graph, assert_close, data, given, op, weights
from onnx import TensorProto

import kiln

INT64 = [
    *(-(2**63), 1 - 2**63, -(2**62), -(2**32), -(2**31), -8, -1),
    *(0, 1, 7, 2**31, 2**32 + 1, 2**62, 2**63 - 1),
]
INT32 = [-(2**31), 1 - 2**31, -(2**30), -65536, -8, -2, -1, 0, 1, 7, 65536, 2**30, 2**31 - 2, 2**31 - 1]
FLOATS = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**63, -(2.0**63), 2.0**31, -(2.0**31), 1e9, -9, 0, 0.5, 9]
COUNT = len(INT64)


def shuffled(values, *shape, dtype):
    return given(np.random.default_rng(shape).choice(np.array(values, dtype), shape), dtype)


def assert_as_interpreted(machine, outputs, edit=lambda feeds: None):
    graph = Graph(*outputs)
    feeds = graph.feeds()
    expected = kiln._core.interpret(graph.model, feeds)
    edit(feeds)
    assert_close(run(kiln.compile(graph.model, target=machine), feeds).values(), expected)


def assert_refused(machine, outputs, message):
    graph = Graph(*outputs)
    model = kiln.compile(graph.model, target=machine)
    with pytest.raises(kiln.Error, match=message):
        run(model, graph.feeds())


@everywhere
def test_indices(machine):
    x, wild = data(7, COUNT), given(INT64)
    table, pairs = shuffled(INT64, 7, COUNT, dtype="int64"), shuffled(INT64, 40, 2, dtype="int64")
    outputs = [
        op.Gather(x, wild),
        op.Gather(weights(7, 8), given(INT32, "int32"), axis=1),
        op.GatherElements(x, table),
        op.GatherND(x, pairs),
        op.ScatterElements(x, table, data(7, COUNT)),
        op.ScatterElements(x, table, data(7, COUNT), axis=1, reduction="add"),
        op.ScatterND(x, pairs, data(40)),
        op.ScatterND(x, op.Unsqueeze(wild, [1]), data(COUNT, COUNT)),
        op.ReverseSequence(x, wild, batch_axis=1, time_axis=0),
        op.MaxUnpool(data(1, 1, COUNT), op.Reshape(wild, [1, 1, -1]), kernel_shape=[2], strides=[2]),
        op.NegativeLogLikelihoodLoss(data(COUNT, 5), wild, weights(5), reduction="none"),
        op.RoiAlign(data(1, 2, 5, 6), data(COUNT, 4), wild),
        op.MaxRoiPool(data(1, 2, 5, 6), shuffled(FLOATS, 30, 5, dtype="float32"), pooled_shape=[2, 2]),
        op.Gather(data(7), op.Cast(given(FLOATS), to=TensorProto.INT64)),
    ]
    assert_refused(machine, outputs, "is outside the range")


@everywhere
def test_coordinates(machine):
    image, grid = data(1, 2, 5, 6), shuffled(FLOATS, 1, 8, 8, 2, dtype="float32")
    outputs = [
        op.GridSample(image, grid, mode=mode, padding_mode=border)
        for mode, border in [("linear", "zeros"), ("nearest", "reflection"), ("cubic", "border")]
    ]
    outputs += [
        op.RoiAlign(image, shuffled(FLOATS, COUNT, 4, dtype="float32"), given([0] * COUNT), output_height=2),
        op.MaxRoiPool(
            image, op.Pad(shuffled(FLOATS, 30, 4, dtype="float32"), [0, 1, 0, 0]), pooled_shape=[2, 2]
        ),
        op.DeformConv(image, weights(2, 2, 2, 2), shuffled(FLOATS, 1, 8, 4, 5, dtype="float32")),
        op.OneHot(given(INT64), np.int64(5), [0.0, 1.0]),
        op.Gather(data(COUNT), op.ArgMax(given([np.nan] * COUNT))),
        op.Gather(data(COUNT), op.TopK(given(FLOATS), [COUNT], outputs=2)[1]),
    ]
    assert_as_interpreted(machine, outputs)


@everywhere
def test_division(machine):
    outputs, by_zero = [], []
    for dtype in ("int8", "int32", "int64", "uint8", "uint64"):
        edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        edges = np.concatenate([edges, np.array([-1, 0, 7]).astype(dtype)])
        a = given(edges[:, np.newaxis])
        for results, b in ((outputs, given(edges[edges != 0])), (by_zero, given(edges))):
            results += [op.Div(a, b), op.Mod(a, b), op.Mod(a, b, fmod=1), op.Div(a, edges[2])]
    assert_as_interpreted(machine, outputs)
    assert_refused(machine, by_zero, "division by zero")


@everywhere
def test_a_boolean_may_be_any_byte(machine):
    def spoil(feeds):
        feeds["flags"] = np.array([0, 1, 2, 255], "uint8").view(bool)

    flags = data(4, dtype="bool", between=([0, 1, 1, 1], [1, 2, 2, 2]), name="flags")
    index = op.Cast(flags, to=TensorProto.INT64)
    outputs = [op.Gather(data(2, 3), index), op.Xor(flags, given([True] * 4)), op.NonZero(flags)]
    assert_as_interpreted(machine, outputs, spoil)


def random_index(rng, sources, depth):
    """Arithmetic that tempts the compiler to prove a range which wrapping would break."""
    if depth == 0:
        return rng.choice(sources)
    x = random_index(rng, sources, depth - 1)
    kind = rng.choice(["Abs", "Neg", "Relu", "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Cast"])
    if kind == "Cast":
        narrow = rng.choice([TensorProto.INT8, TensorProto.UINT8, TensorProto.INT32, TensorProto.UINT32])
        return op.Cast(op.Cast(x, to=narrow), to=TensorProto.INT64)
    if kind in ("Abs", "Neg", "Relu"):
        return getattr(op, kind)(x)
    number = np.int64(rng.choice([0, 1, -1, 2, 6, 7, 2**32, 2**62, 2**63 - 1, -(2**63)]))
    a, b = rng.sample([x, rng.choice([x, number, number, random_index(rng, sources, depth - 1)])], 2)
    if kind in ("Div", "Mod"):
        b = op.Where(op.Equal(b, 0), -1, b)
    return getattr(op, kind)(a, b)


@everywhere
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_indices_that_are_computed(machine, seed, monkeypatch):
    # Oclgrind cannot run the llvm.abs that its own optimiser makes.
    monkeypatch.setenv("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable")
    rng = random.Random(seed)
    x, sources = data(7), [given(INT64), given(INT64[::-1]), op.Range(0, COUNT, 1)]
    indices = [random_index(rng, sources, rng.randint(1, 4)) for _ in range(12)]
    assert_as_interpreted(machine, [*indices, *(op.Gather(x, op.Clip(index, -7, 6)) for index in indices)])
    # One that the data decides, so that it is the run that fails.
    none = op.Mul(op.Min(op.Abs(given([0])), 1), sources[1])
    assert_refused(machine, [op.Gather(x, op.Add(index, none)) for index in indices], "is outside the range")


@pytest.mark.parametrize("machine", ["cpu", pytest.param(CUDA, id="cuda", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda x, n: op.Expand(x, op.Concat(n, n, [4], axis=0)), id="Expand"),
        pytest.param(lambda x, n: op.Reshape(x, op.Concat(n, n, axis=0)), id="Reshape"),
        pytest.param(lambda x, n: op.Pad(x, op.Concat(n, op.Neg(n), axis=0), mode="edge"), id="Pad"),
        pytest.param(lambda x, n: op.Slice(x, op.Neg(n), n, [0], [2]), id="Slice"),
        pytest.param(lambda x, n: op.TopK(x, n, outputs=2)[0], id="TopK"),
    ],
)
def test_a_size_from_data_is_an_error_or_right(machine, make):
    graph = Graph(make(data(4), op.ReduceMax(data(300, dtype="int64", name="sizes"))))
    model = kiln.compile(graph.model, target=machine)

    def outcome(function, size):
        try:
            return list(function(graph.feeds() | {"sizes": np.full(300, size)}))
        except kiln.Error as error:
            assert not isinstance(error, kiln.InternalError)
            return []

    for size in [*INT64, 2]:
        results = outcome(lambda feeds: model.run(feeds).values(), size)
        assert results or size != 2
        if results:
            assert_close(results, outcome(lambda feeds: kiln._core.interpret(graph.model, feeds), size))
