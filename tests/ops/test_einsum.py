"""Einsum against NumPy, and the other operators on matrices."""

import random

import numpy as np
import pytest
from graphs import Graph, check, data, each, given, op, weights

import kiln


def check_einsum(equation, *operands, **options):
    def oracle(*arrays):
        return [np.einsum(equation, *arrays)]

    check(op.Einsum(*operands, equation=equation), oracle=oracle, **options)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bhqk", [("n", 2, "m", 7), ("n", 2, "m", 7)]),
        ("...ij,...jk", [(2, 1, 3, 5), (4, 5, 6)]),
        ("i...i", [("m", 3, "m")]),
        ("Ba,aA", [("n", 3), (3, 5)]),
        ("ij,ij->", [("n", 1), (1, "m")]),
        (",i->i", [(), ("m",)]),
        ("ab,cd,bc,de->ea", [("n", 3), (4, 5), (3, 4), (5, "m")]),
    ],
)
def test_equations(equation, shapes):
    check_einsum(equation, *(data(*shape) for shape in shapes), sizes=each(n=[1, 3, 2], m=[17, 1, 0]))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 80))]
)
def test_random_equations(seed):
    rng = random.Random(seed)
    extents = {letter: rng.choice([1, 2, 3, 5, 17]) for letter in "abcde"}
    terms = ["".join(rng.choices("abcde", k=rng.randint(0, 4))) for _ in range(rng.randint(1, 4))]
    used = sorted(set("".join(terms)))
    result = "".join(rng.sample(used, rng.randint(0, len(used))))
    dtype = rng.choice(["int32", "int64", "float64"])
    operands = [data(*(extents[letter] for letter in term), dtype=dtype) for term in terms]
    check_einsum(f"{','.join(terms)}->{result}", *operands, tolerance=(1e-9, 1e-9))


def test_a_chain_becomes_matrix_products():
    y = op.Einsum(data(64, 48), weights(32, 96), weights(48, 32), equation="ab,cd,bc->ad")
    assert "fallback" not in kiln.emit(Graph(y).model, "trace")
    check(y)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "terms for 2 operands, but there are 1"),
        ("ijk", "does not fit the shape"),
        ("...ijk", "does not fit the shape"),
        ("i1", "only letters"),
        ("ij->k", "must name axes of the operands"),
        ("ij->ii", "each once"),
        ("ii", "differ in length"),
    ],
)
def test_invalid_equations(equation, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(Graph(op.Einsum(data(2, 3), equation=equation)).model)


def test_determinants():
    x = data("n", "m", "m", dtype="float64")
    check(op.Det(x), oracle=lambda x: [np.linalg.det(x)], sizes=each(n=[3, 1, 2, 0], m=[9, 1, 0, 2]))


def test_determinants_that_need_a_pivot_or_have_none():
    check(op.Det(given([[[0.0, 1], [1, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[1e-20, 1], [1, 1]]])))


def test_grouped_matmul():
    operands = data("n", 19), data(4, 33, 19), data("n", 2, dtype="int32", between=(0, 4)), data(4, 33)

    def oracle(rows, matrices, indices, bias):
        return [np.einsum("mk,msnk->msn", rows, matrices[indices]) + bias[indices]]

    check(op.GroupedMatMul(*operands, transB=1), opset=29, oracle=oracle, sizes=each(n=[0, 7]))
