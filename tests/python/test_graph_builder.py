"""Models that are built from Python, with their constants."""

import re

import numpy as np
import pytest
from graphs import Graph, assert_close, data, onnx_runtime, op

import kiln
from kiln import ops

rng = np.random.default_rng(0)
W1, B1, W2, B2 = (rng.standard_normal(shape, dtype="float32") for shape in [(24, 40), (40,), (40, 10), (10,)])


def built_network(batch=7):
    graph = kiln.GraphBuilder()
    x = graph.input("x0", (batch, 24))
    hidden = ops.relu(ops.add(ops.matmul(x, graph.constant("w1", W1)), graph.constant("b1", B1)))
    graph.node("first", hidden)
    graph.output(
        "softmax5_0",
        ops.softmax(ops.add(ops.matmul(hidden, graph.constant("w2", W2)), graph.constant("b2", B2))),
    )
    return graph


def onnx_network(batch=7):
    hidden = op.Relu(op.Add(op.MatMul(data(batch, 24), W1), B1))
    return Graph(op.Softmax(op.Add(op.MatMul(hidden, W2), B2)))


def anonymous(text):
    """Each name becomes its rank in the order of first use."""
    ranks = {}
    return re.sub(r"[A-Za-z_]\w*", lambda name: f"_{ranks.setdefault(name[0], len(ranks))}", text)


@pytest.mark.parametrize(
    "target",
    [
        "cpu",
        "adreno:max_image_width=512,max_image_height=512,max_threads=64,local_memory=1024",
        "cuda:arch=sm_90",
    ],
)
def test_a_network_compiles_to_the_kernels_of_its_onnx_twin(target):
    ours, twins = (
        kiln.emit(model, "lowered", target=target) for model in (built_network(), onnx_network().model)
    )
    assert ours.count("func ") == 3
    assert anonymous(ours) == anonymous(twins)


def test_it_runs_at_any_size_and_from_a_file(tmp_path):
    kiln.compile(built_network(kiln.dim("batch"))).save(tmp_path / "built.kiln")
    model, twin = kiln.load(tmp_path / "built.kiln"), onnx_network("batch")
    assert [port.name for port in model.inputs] == ["x0"]
    for batch in (1, 30):
        feeds = twin.feeds(batch=batch)
        assert_close(model.run(feeds).values(), onnx_runtime(twin.model)(feeds))


def test_launches_name_their_nodes():
    first, second, _ = kiln.compile(built_network()).launches
    assert (list(first.nodes), list(second.nodes)) == (["first"], ["matmul", "add"])


def test_a_constant_is_copied_and_a_builder_may_grow():
    array = np.arange(300, dtype="float32")[::-1]
    graph = kiln.GraphBuilder()
    constant, x = graph.constant("c", array), graph.input("x", 300)
    graph.output("sum", ops.add(x, constant))
    before = kiln.compile(graph)
    array[:] = 0
    graph.output("c", constant)
    graph.output("x", x)

    feeds = {"x": np.ones(300, "float32")}
    assert list(before.run(feeds)) == ["sum"]
    wanted = np.arange(300, dtype="float32")[::-1]
    assert_close(kiln.compile(graph).run(feeds).values(), [wanted + 1, wanted, feeds["x"]])


def test_it_can_be_tuned(tmp_path):
    report = kiln.tune(built_network(), tmp_path / "tuning.db", budget=4)
    assert report.tried > 0
    kiln.compile(built_network(), tuning=tmp_path / "tuning.db")


def with_input():
    graph = kiln.GraphBuilder()
    return graph, graph.input("x", (kiln.dim("n"), 3))


MISTAKES = {
    "two inputs are named 'x'": lambda graph, x: graph.input("x", 3),
    "two different dimensions are named 'n'": lambda graph, x: graph.input("z", kiln.dim("n")),
    "'relu' needs 'other', which is not an input or a constant": lambda graph, x: graph.output(
        "y", ops.relu(kiln.placeholder(3, name="other"))
    ),
    "may read 'x' out of bounds": lambda graph, x: graph.output(
        "y", kiln.compute(x.shape, lambda i, j: x[i, j + 1])
    ),
    "the graph has no outputs": lambda graph, x: kiln.compile(graph),
    "are for ONNX models": lambda graph, x: kiln.compile(graph, dims={"n": 2}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(message):
    graph, x = with_input()
    with pytest.raises(kiln.Error, match=message):
        MISTAKES[message](graph, x)
    graph.output("y", ops.relu(x))
    assert kiln.compile(graph).run({"x": -np.ones((2, 3), "float32")})["y"].tolist() == [[0] * 3] * 2


def test_outputs_have_names_of_their_own():
    graph, x = with_input()
    graph.output("y", x)
    with pytest.raises(kiln.Error, match="two outputs are named 'y'"):
        graph.output("y", x)


def test_every_dimension_must_come_from_an_input():
    graph, _ = with_input()
    graph.output("y", kiln.compute(kiln.dim("loose"), lambda i: i))
    with pytest.raises(kiln.Error, match="no input has the dimension 'loose'"):
        kiln.compile(graph)


@pytest.mark.parametrize("target", ["cpu", "cuda:arch=sm_90"])
def test_a_tensor_program_gets_the_graph_passes_on_every_target(target):
    x, w = kiln.placeholder((1, 3, 8, 8), name="x"), kiln.placeholder((16, 3, 3, 3), name="w")
    y = ops.reduce_sum(ops.conv(x, w), [2, 3])
    assert "float32[1, 6, 6, 16]" in kiln.emit(kiln.Schedule([x, w], [y]), "graph", target=target)


def test_a_tensor_program_s_tables_are_computed_by_its_runs():
    x = kiln.placeholder((300, 300), name="x")
    table = kiln.compute(x.shape, lambda i, j: kiln.cos((i * j).astype("float32")), "table")
    assert kiln.build(kiln.Schedule([x], [ops.matmul(x, table)])).memory.weight_bytes == 0


def test_a_constant_may_be_a_list():
    graph = kiln.GraphBuilder()
    graph.output("y", graph.constant("c", [[1, 2]]))
    assert kiln.compile(graph).run({})["y"].tolist() == [[1, 2]]


def test_state_starts_with_its_first_value_in_a_saved_model(tmp_path):
    graph = kiln.GraphBuilder()
    total = graph.state("total", np.array([10, 20], "int32"))
    graph.output("before", total)
    with pytest.raises(kiln.Error, match="state 'total' has no next value"):
        kiln.compile(graph)
    graph.update(total, ops.add(total, graph.input("x", [2], "int32")))
    kiln.compile(graph).save(tmp_path / "total.kiln")
    stream, feeds = kiln.load(tmp_path / "total.kiln").stream(), {"x": np.array([1, 2], "int32")}
    assert stream.state["total"].tolist() == [10, 20]
    assert [stream.run(feeds)["before"].tolist() for _ in range(2)] == [[10, 20], [11, 22]]
    stream.reset()
    assert stream.run(feeds)["before"].tolist() == [10, 20]


def test_what_an_operator_cannot_prove_is_checked_by_each_run():
    graph = kiln.GraphBuilder(trust_sizes=True)
    a, b = (graph.input(name, [kiln.dim(f"{name}_length")]) for name in "ab")
    graph.output("y", *graph.define("dot", lambda: [ops.matmul(a, b)]))
    model = kiln.compile(graph)
    assert model.run({"a": np.ones(3, "float32"), "b": np.ones(3, "float32")})["y"] == 3
    with pytest.raises(kiln.Error, match=r"node 'dot': .* has 3 columns"):
        model.run({"a": np.ones(3, "float32"), "b": np.ones(4, "float32")})


@pytest.mark.parametrize(
    ("count", "divisor", "message"),
    [
        (5, 2, None),
        (4, 2, "the count must be odd"),
        (11, 2, "the count 11 is outside the range 0 to 9"),
        (5, 0, "division by zero"),
        (5, 6, "the share is too small"),
    ],
)
def test_the_data_decides_a_size_and_is_checked(count, divisor, message):
    graph = kiln.GraphBuilder()
    counts, divisors = (graph.input(name, (), "int64") for name in ("count", "divisor"))
    graph.require_range(counts, 0, 9, "the count")
    graph.require_divisor(divisors)
    length = graph.size(counts[()], 0, 100)
    graph.require(length % 2 == 1, "the count must be odd")
    graph.require(length.astype("float32") / divisors[()].astype("float32") > 1, "the share is too small")
    graph.output("y", kiln.compute([length], lambda i: i // divisors[()]))
    model, feeds = kiln.compile(graph), {"count": np.int64(count), "divisor": np.int64(divisor)}
    if message is None:
        assert model.run(feeds)["y"].tolist() == [0, 0, 1, 1, 2]
    else:
        with pytest.raises(kiln.Error, match=message):
            model.run(feeds)


def test_each_run_draws_a_seed_unless_the_options_have_one():
    graph = kiln.GraphBuilder()
    graph.output("seed", graph.random_seed())
    model = kiln.compile(graph)
    assert model.run({})["seed"] != model.run({})["seed"]
    assert kiln.compile(graph, seed=7).run({})["seed"] == 7
