import numpy as np
import pytest
from graphs import check, data, each, given, op


def top_k(x, k, **attributes):
    return op.TopK(x, [k], outputs=2, **attributes)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("length", "k"), [(1, 1), (7, 0), (17, 3), (33, 33), (77, 1), (197, 70), (4100, 7)])
def test_ties_keep_their_order(length, k, largest):
    check(*top_k(data(2, length, dtype="int32"), k, largest=largest))


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint64"])
def test_types_and_axes(dtype):
    def oracle(x):
        positions = np.argsort(x, axis=1, kind="stable")[:, :40]
        return np.take_along_axis(x, positions, 1), positions

    check(*top_k(data(2, 77, 3, dtype=dtype), 40, axis=1, largest=0), oracle=oracle)


@pytest.mark.parametrize("repeats", [1, 20])
def test_nan_is_the_largest(repeats):
    def oracle(x):
        return [np.argsort(x, kind="stable"), np.lexsort((-np.nan_to_num(x), ~np.isnan(x)))]

    x = given([1, np.nan, -np.inf, 0.0, np.inf, -0.0, np.nan] * repeats)
    check(*(top_k(x, 7 * repeats, largest=largest)[1] for largest in (0, 1)), oracle=oracle)


def test_symbolic_length():
    x = data("rows", "n")
    whole = op.TopK(x, op.Shape(x, start=1), outputs=2)
    check(*whole, sizes=each(rows=[2, 3, 0, 1, 2, 1], n=[1, 0, 5, 64, 65, 4100]))


def test_few_of_a_symbolic_length():
    check(*top_k(data(2, "n"), 3), sizes=each(n=[3, 77, 4097]))


def test_k_as_an_attribute():
    check(*op.TopK(data(3, 40), k=4, outputs=2), opset=9)


@pytest.mark.parametrize("order", [1, -1], ids=["rising", "falling"])
@pytest.mark.parametrize("k", [1, 50, 300])
def test_few_of_a_sorted_row(k, order):
    check(*top_k(given(np.arange(3001, dtype="float32")[None, ::order] // 3), k))
