"""A GPU's kernel takes only so many arguments."""

import functools
import operator

import pytest
from gpu_checks import ADRENO, CUDA, DESKTOP, check, on
from graphs import Graph, data, op, weights

import kiln


def most_arguments(model):
    return max(len(launch.arguments) for launch in model.launches)


def parts(count):
    return [data("n", 2) for _ in range(count)]


@on(DESKTOP, slow=(ADRENO, CUDA))
def test_a_wide_concat_is_split(gpu):
    assert most_arguments(check(gpu, op.Concat(*parts(140), axis=1), sizes=[{"n": 3}])) < 128


def test_fusion_stops_short_of_the_limit():
    def wide():
        return op.Concat(*parts(50), axis=1)

    product = op.MatMul(data("n", 8), weights(8, 100))
    graph = Graph(op.Sum(wide(), wide(), wide()), op.Sum(product, wide(), wide(), wide()))
    assert most_arguments(kiln.compile(graph.model, target=DESKTOP)) < 128


def test_a_program_with_too_many_is_refused():
    inputs = [kiln.placeholder((4,), name=f"x{i}") for i in range(128)]
    y = kiln.compute((4,), lambda i: functools.reduce(operator.add, (x[i] for x in inputs)), name="y")
    with pytest.raises(kiln.UnsupportedError, match=r"takes 129 tensors and dimensions, .* a kernel 128"):
        kiln.build(kiln.Schedule(inputs, [y]), target=DESKTOP)
