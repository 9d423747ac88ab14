"""Moving elements costs no launch, where the tensors can share memory instead."""

import pytest
from gpu_checks import CUDA, DESKTOP, NAMES, check, rules_of
from graphs import data, each, op, weights

machines = pytest.mark.parametrize(
    "machine",
    ["cpu", pytest.param(DESKTOP, id=NAMES[DESKTOP]), pytest.param(CUDA, id="cuda", marks=pytest.mark.slow)],
)


def kinds(model):
    """For each launch, the kinds of node that it computes."""
    return [" ".join(node.rstrip("0123456789") for node in launch.nodes) for launch in model.launches]


def layer(x, inputs, outputs):
    return op.MatMul(x, weights(inputs, outputs))


@machines
@pytest.mark.parametrize("channels", [(16, 8), (5, 3)])
def test_a_concat_of_two_convolutions(machine, channels):
    x = data(1, 3, 5, 7)
    first = op.Relu(op.Conv(x, weights(channels[0], 3, 1, 1)))
    second = op.Conv(x, weights(channels[1], 3, 3, 3), pads=[1] * 4)
    joined = op.Concat(first, second, axis=1)
    model = check(machine, op.GlobalAveragePool(op.Conv(joined, weights(6, sum(channels), 1, 1))))
    assert kinds(model) == ["conv relu", "conv", "conv", "globalaveragepool"]


@machines
def test_an_output_that_is_read_again(machine):
    hidden = op.Relu(layer(data(9, 17), 17, 24))
    model = check(machine, hidden, layer(hidden, 24, 7))
    assert kinds(model) == ["matmul relu", "matmul"]


@machines
def test_a_part_that_its_neighbour_is_computed_from(machine):
    first = layer(data("n", 17), 17, 12)
    second = op.Tanh(layer(first, 12, 7))
    model = check(machine, op.Concat(first, second, axis=1), sizes=each(n=[0, 1, 5, 40]))
    assert set(kinds(model)) == {"matmul", "matmul tanh"}


@machines
def test_a_cache_that_grows_copies_only_its_past(machine):
    new = op.Reshape(layer(data(2, 3, 17), 17, 8), [2, 3, 2, 4])
    present = op.Concat(data(2, 2, "past", 4), op.Transpose(new, perm=[0, 2, 1, 3]), axis=2)
    model = check(machine, present, op.ReduceSum(present, [2]), sizes=each(past=[0, 1, 9]))
    assert kinds(model)[:2] == ["matmul", "concat"]


@machines
def test_the_parts_of_a_split_are_views(machine):
    left, right = op.Split(layer(data(9, 17), 17, 24), [10, 14], axis=1, outputs=2)
    model = check(machine, op.CumSum(left, 0), op.CumSum(right, 1))
    assert kinds(model) == ["matmul", "cumsum", "cumsum"]


@machines
def test_halves_that_are_joined_again(machine):
    left, right = op.Split(layer(data(9, 17), 17, 24), [10, 14], axis=1, outputs=2)
    model = check(machine, op.Concat(left, right, layer(right, 14, 5), axis=1))
    assert kinds(model) == ["matmul", "matmul"]


@machines
def test_the_steps_of_a_sequence_share_a_kernel(machine):
    steps, matrix = [data(3, 16)], weights(16, 16)
    for _ in range(12):
        steps.append(op.Tanh(op.MatMul(steps[-1], matrix)))
    model = check(machine, op.Concat(*steps[1:], axis=1))
    # The first step alone reads a dense tensor.
    assert (len(model.launches), len({launch.kernel for launch in model.launches})) == (12, 2)


@machines
def test_a_tensor_has_only_one_place(machine):
    hidden = layer(data(9, 17), 17, 8)
    twice = op.Concat(hidden, hidden, axis=1)
    check(machine, hidden, op.Identity(hidden), twice, op.Concat(twice, twice, axis=0), layer(twice, 16, 3))


@machines
def test_a_size_that_comes_after_a_part(machine):
    x = data(12)
    early = layer(op.Reshape(x, [3, 4]), 4, 4)
    late = op.Reshape(op.Compress(op.Tile(x, [4]), op.Greater(op.Tile(x, [4]), 0.0)), [-1, 4])
    check(machine, op.Concat(early, layer(late, 4, 4), axis=0))


def test_attention_whose_weights_are_an_output_is_one_launch():
    shares = op.Softmax(op.MatMul(data(2, 100, 16), data(2, 16, 100)))
    model = check("cpu:l2=65536", shares, op.MatMul(shares, data(2, 100, 16)))
    assert kinds(model) == ["matmul softmax matmul"]
    assert "attention" in rules_of(model.launches)


def test_a_kept_product_and_its_activation_share_their_loops():
    kept = op.Add(layer(data(150, 17), 17, 77), weights(77))
    model = check("cpu:l2=65536", kept, op.Tanh(kept))
    assert (kinds(model), rules_of(model.launches)) == (["matmul add tanh"], {"matmul"})


def test_a_kept_sum_and_its_norm_share_their_loops():
    kept = op.Add(data(2, 75, 77), data(2, 75, 77))
    model = check("cpu:l2=65536", kept, op.LayerNormalization(kept, weights(77)))
    assert (kinds(model), rules_of(model.launches)) == (["add layernormalization"], {"reduction"})


@machines
def test_half_precision(machine):
    x = op.Relu(layer(data(9, 17), 17, 16))
    joined = op.Concat(layer(x, 16, 8), layer(x, 16, 8), axis=1)
    assert "concat" not in kinds(check(machine, layer(joined, 16, 5), precision="mixed"))
    check(machine, x, joined, precision="mixed")
