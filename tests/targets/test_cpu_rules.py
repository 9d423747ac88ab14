"""Each kind of kernel gets the rule that is meant for it, and the code that the rule promises."""

import re

import numpy as np
import pytest
from emitted import emit, rules
from graphs import Graph, assert_close, check, data, each, given, onnx_runtime, op, weights
from sample_kernels import SAMPLES, WINOGRAD

import kiln


@pytest.mark.parametrize("name", SAMPLES)
def test_the_expected_rule_leaves_a_trace(name):
    sample = SAMPLES[name]
    used = ", ".join(rules(sample.output())).split(", ")
    assert used[0] == sample.rule
    if sample.rule != "fallback":
        assert "fallback" not in used
        kernels = re.split(r"^# .*$", emit("trace", sample.output()), flags=re.M)[1:]
        assert all("vectorize(" in steps for steps in kernels)


def test_a_gathered_row_is_read_in_whole_vectors():
    y = op.Gather(data(50, 64), data("n", dtype="int64", between=(-50, 49)))
    assert "vgather" not in emit("asm", y, target="cpu:arch=x86-64-v4")
    check(y, sizes=each(n=[1, 9]))


def test_the_rules_of_a_winograd_convolution():
    guard = ["reduction", "window", "window", "window"]
    found = rules(op.Transpose(WINOGRAD.output(), perm=[0, 2, 3, 1]))
    assert found == [*guard, "transform", "matmul", "guarded-transform"]


def test_a_transform_is_not_inlined_into_the_copy_that_transposes_it():
    lowered = emit("lowered", WINOGRAD.output())
    assert "select(" not in lowered


def product_loops(y, target):
    """The bodies of the innermost loops that multiply and add."""
    text = emit("lowered", y, target=target)
    bodies = re.findall(r"for [^\n]*\{\n((?:(?!\bfor |\n *\}).)*)\n *\}", text, re.S)
    return [body for body in bodies if "fma(" in body]


def is_straight(body):
    return not re.search(r"\bif\b|if_then_else|select|//|%", body)


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(op.Relu(op.MatMul(data(197, 77), weights(77, 77))), id="weights"),
        pytest.param(op.MatMul(data(3, 197, 77), data(3, 77, 77)), id="inputs"),
        pytest.param(
            op.Conv(data(2, 17, 17, 17), weights(77, 17, 5, 5), pads=[4] * 4, dilations=[2, 2]), id="conv"
        ),
    ],
)
def test_the_inner_loop_of_a_product_has_no_branch_or_division(y, target):
    loops = product_loops(y, target)
    assert loops
    assert all(is_straight(body) for body in loops)


def test_symbolic_rows_leave_the_full_tiles_without_a_branch(target):
    assert is_straight(product_loops(op.MatMul(data("rows", 77), weights(77, 77)), target)[0])


@pytest.mark.parametrize("right", [weights(77, 197), data(77, 197)], ids=["weights", "input"])
def test_a_small_cache_blocks_the_rows(right):
    y = op.MatMul(data(397, 77), right)
    small, large = (f"cpu:l1=1024,l2={size}" for size in (1024, 1 << 24))
    assert emit("trace", y, target=small).count("split(") > emit("trace", y, target=large).count("split(")
    check(y, target=small, tolerance=(1e-4, 1e-4))


def test_only_work_that_is_worth_it_runs_in_parallel():
    assert "parallel(" not in emit("trace", op.Relu(data(7, 77)))
    assert "parallel(" in emit("trace", op.Relu(data(777, 777)))


def test_an_extent_may_turn_out_to_be_zero():
    x = data("m", "k")
    outputs = op.Relu(op.MatMul(x, data("k", "n"))), op.ReduceSum(x, [0]), op.ReduceSum(x, [1])
    check(*outputs, sizes=each(m=[0, 3, 3], k=[3, 0, 3], n=[3, 3, 0]))


@pytest.mark.parametrize("name", SAMPLES)
def test_nan_and_infinity_reach_the_results_that_depend_on_them_and_no_others(name, target):
    graph = Graph(SAMPLES[name].output())
    compiled, reference = kiln.compile(graph.model, target=target), onnx_runtime(graph.model)
    for special in (np.nan, np.inf, -np.inf):
        feeds = graph.feeds()
        feeds["x0"].flat[[feeds["x0"].size // 3, -1]] = special
        assert_close(compiled.run(feeds).values(), reference(feeds))


def test_a_maximum_is_nan_wherever_the_nan_lies(target):
    x = given(np.where(np.eye(77), np.nan, 1), "float32")
    pooled = op.MaxPool(op.Unsqueeze(x, [0, 1]), kernel_shape=[77, 1])
    expected = [np.full(shape, np.nan, np.float32) for shape in [(1, 77), (77, 1), (1, 1, 1, 77)]]
    check(op.ReduceMax(x, [0]), op.ReduceMin(x, [1]), pooled, oracle=lambda _: expected, target=target)


def test_every_large_tensor_of_a_product_is_fetched_a_tile_ahead():
    y = op.Add(op.MatMul(data(700, 64), weights(64, 64)), data(700, 64))
    small_cache = "cpu:l2=65536"
    assert emit("trace", y, target=small_cache).count("prefetch(") == 3
    check(y, target=small_cache)


@pytest.mark.parametrize(("depth", "turns"), [(64, 16), (18, 9), (33, 33)])
def test_a_small_tile_takes_several_steps_a_turn_where_they_divide_the_depth(depth, turns):
    y = op.MatMul(data(12, depth), weights(depth, 16))
    assert re.search(rf"^ *for k(_0)? in range\({turns}\)", emit("scheduled", y), re.MULTILINE)
    check(y)


def test_weights_that_few_rows_use_are_fetched_in_several_streams():
    def distances(rows):
        """Between the places that one turn of the hot loop fetches."""
        text = emit("lowered", op.MatMul(data(rows, 1024), weights(1024, 512)), target="cpu:l2=1048576")
        fetched = re.findall(r"prefetch\(weights\[(.*?)\]", text)
        assert fetched
        return {int(added) for index in fetched for added in re.findall(r"\+ (\d+)$", index)}

    assert max(distances(1)) - min(distances(1)) > 4096
    assert len(distances(600)) <= 1
