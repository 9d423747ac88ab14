"""Past a limit, the command refuses quickly and in little memory. Short of one, it works."""

import resource
import subprocess

import large_models as large
import numpy as np
import pytest
from graphs import Graph, check, data, op, weights
from large_models import constant, links, model_of
from onnx.helper import make_node
from opencl_tools import KILN

import kiln


def capped(*arguments, seconds=10, gigabytes=1):
    """Runs the command. It is killed if it takes more processor time, and cannot get more memory."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (gigabytes << 30, gigabytes << 30))

    return subprocess.run([KILN, *arguments], preexec_fn=set_limits, capture_output=True, text=True)


def compile_capped(model, folder, **caps):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return capped("compile", folder / "model.onnx", "-o", folder / "model.kiln", **caps)


def one(output):
    return lambda: Graph(output).model


TOO_MANY_ELEMENTS = "the limit is 274877906944 elements"
REFUSED = {
    "a long cycle": (lambda: model_of(links(3000, [("Neg",)], first="y")), "depends on its own output"),
    "a negative extent": (lambda: large.with_initializer_shape(0, -1), "has a negative extent"),
    "a negative size": (one(op.ConstantOfShape([-5, 2])), "negative extent"),
    "an overflowing input": (one(op.Neg(data(2**40, 2**40))), "does not fit 64 bits"),
    "overflowing strides": (lambda: large.with_initializer_shape(0, 2**40, 2**40), "does not fit 64 bits"),
    "a huge input": (one(op.Neg(data("n", 2**20, 2**20))), TOO_MANY_ELEMENTS),
    "terabytes of zeros": (one(op.ConstantOfShape([2**20, 2**21])), TOO_MANY_ELEMENTS),
    "terabytes of tiles": (one(op.Tile(data(4, 4), [2**20, 2**20])), TOO_MANY_ELEMENTS),
    "terabytes of padding": (one(op.Pad(data(4, 4), [2**20] * 4)), TOO_MANY_ELEMENTS),
    "weights that unfold": (
        lambda: large.product_with(large.ones(2**16, 2**17), 2**16),
        "bytes, and the limit is 2147",
    ),
    "endless folding": (
        lambda: large.product_with(op.MatMul(*[large.counting(4096, 4096)] * 2), 4096),
        "steps, and the limit is 4294",
    ),
    "a size that unfolds": (
        one(op.Expand(data(1), op.ArgMax(op.Sin(large.counting(2**30))))),
        "bytes, and the limit is 2147",
    ),
    "tiles that wrap around": (one(op.Tile(data(4), [2**62 + 1])), "does not fit 64 bits"),
    "padding that wraps around": (one(op.Pad(data(4), [2**63 - 1] * 2)), "pads of axis 0 are too large"),
    "a window's padding that does": (
        one(op.ConvTranspose(data(1, 1, 4), weights(1, 1, 2), pads=[2**63 - 1] * 2)),
        "must not exceed 2147483647",
    ),
    "an input's rank": (one(op.Neg(data(*[1] * 65))), "has rank 65, and the limit is 64"),
    "an initializer's rank": (lambda: large.with_initializer_shape(*[0] * 999), "has rank 999"),
    "a reshape's rank": (one(op.Reshape(data(1), [1] * 50_000)), "has rank 50000"),
    "an expansion's rank": (one(op.Expand(data(1), [1] * 50_000)), "has rank 50000"),
    "many new axes": (one(op.Unsqueeze(data(1), np.arange(50_000))), "has rank 50001"),
    "a long list": (one(op.Squeeze(data(1), np.zeros(70_000, "int64"))), "a list of 70000 values"),
    "deep subgraphs": (lambda: large.nested_ifs(25), "subgraphs nest more than 24 deep"),
    "deep calls": (lambda: large.nested_calls(1000, 1), "calls nest more than 64 deep"),
    "calls that multiply": (lambda: large.nested_calls(40, 2), "more than 1000000 nodes"),
    "a graph that doubles": (lambda: large.graph_passed_down(40), "imported too many times"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_is_refused(case, tmp_path):
    make, message = REFUSED[case]
    result = compile_capped(make(), tmp_path)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr[:1000]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["compile", "inspect"])
def test_loops_that_multiply_their_imports(command, tmp_path):
    (tmp_path / "model.onnx").write_bytes(large.nested_growing_loops(24).SerializeToString())
    result = capped(command, tmp_path / "model.onnx", seconds=30)
    assert (result.returncode, "imported too many times" in result.stderr) == (1, True)


X = np.array([1, -2, 3, -4], "float32")
FEEDS = {"x": X, "c": np.array(True)}


def test_the_deepest_subgraphs_and_calls():
    np.testing.assert_array_equal(kiln.compile(large.nested_ifs(24)).run(FEEDS)["y"], abs(X))
    np.testing.assert_array_equal(kiln.compile(large.nested_calls(64, 1)).run(FEEDS)["y"], -X)


def test_the_greatest_rank():
    shape = [2, *[1] * 62, 3]
    y = op.Reshape(op.Transpose(op.Reshape(data(6), shape)), [6])
    check(y, oracle=lambda x: [x.reshape(2, 3).T.ravel()])


def test_a_concat_of_thousands():
    x = data(2, 3)
    check(op.Concat(*[x, op.Neg(x)] * 70, axis=1))
    graph = Graph(op.Concat(*[x, op.Neg(x)] * 1100, axis=1))
    (array,) = graph.feeds().values()
    (result,) = kiln._core.interpret(graph.model, graph.feeds())
    np.testing.assert_array_equal(result, np.hstack([array, -array] * 1100))


def test_an_expression_is_bounded_in_depth():
    def nested(depth):
        value = kiln.placeholder((4,), name="x")[0]
        for _ in range(depth):
            value = kiln.sqrt(value)
        return value

    assert str(nested(1990)).count("sqrt") == 1990
    with pytest.raises(kiln.UnsupportedError, match="nests more than 2000 deep"):
        nested(2000)


def elementwise(length):
    return model_of(links(length, [("Neg",), ("Sub", "x"), ("Neg",), ("Sub", "x")]))


def reductions(length):
    """Each is a kernel's end, so there are many launches, and their sizes are symbolic."""
    nodes = [constant("w", np.eye(4, dtype="float32")), *links(length, [("MatMul", "w"), ("Neg",)])]
    return model_of(nodes, ("n", 4))


def sizes(length):
    """All are arithmetic on a symbolic dimension, which ends as the same size."""
    steps = [("Mul", "two"), ("Max", "n"), ("Mod", "big"), ("Div", "two")]
    start = [constant("two", [2]), constant("big", [1000]), make_node("Shape", ["x"], ["n"])]
    return model_of([*start, *links(length, steps, "n", "m"), make_node("Reshape", ["x", "m"], ["y"])], ["n"])


def weights_of_a_branch(length):
    """All are constant, and read only inside an If."""
    read = large.branch(make_node("Slice", ["w", "zero", "four"], ["t"]))
    choice = make_node(
        "If", ["c"], ["y"], then_branch=read, else_branch=large.branch(make_node("Neg", ["x"], ["e"]))
    )
    start = [constant("start", np.resize(X, 260)), constant("zero", [0]), constant("four", [4])]
    return model_of([*start, *links(length, [("Neg",)], "start", "w"), choice])


def one_wide_sum(length):
    return model_of([make_node("Max", ["x"] * length, ["y"])])


@pytest.mark.slow
@pytest.mark.parametrize("chain", [elementwise, reductions, sizes, weights_of_a_branch, one_wide_sum])
def test_a_long_chain_takes_linear_time(chain, tmp_path):
    def seconds_for(length):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        result = compile_capped(chain(length), tmp_path, seconds=200, gigabytes=4)
        assert (result.returncode, result.stderr) == (0, "")
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    assert seconds_for(10_000) * 25 > seconds_for(100_000)
    x = X[np.newaxis] if chain is reductions else X
    np.testing.assert_array_equal(kiln.load(tmp_path / "model.kiln").run(FEEDS | {"x": x})["y"], x)
