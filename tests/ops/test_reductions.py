import re

import numpy as np
import pytest
from emitted import emit
from graphs import AWKWARD_SIZES, check, data, each, given, op
from onnx import TensorProto

KINDS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def reduce(kind, *operands, **attributes):
    return getattr(op, f"Reduce{kind}")(*operands, **attributes)


@pytest.mark.parametrize("kind", KINDS)
def test_axes(kind):
    x = data(3, 7, 17, between=(0.8, 1.2))
    check(reduce(kind, x), reduce(kind, x, [1]), reduce(kind, x, [-1, 0], keepdims=0))


def test_axes_as_an_attribute():
    x = data(3, 7, 17)
    check(op.ReduceSum(x, axes=[0, 2]), op.ReduceMax(x, axes=[-2], keepdims=0), op.ReduceMean(x), opset=11)


def test_no_axes_may_mean_no_reduction():
    x = data(3, 7)
    outputs = (reduce(kind, x, noop_with_empty_axes=1) for kind in ("Sum", "SumSquare", "L1"))
    check(*outputs, oracle=lambda x: [x, x * x, abs(x)])


@pytest.mark.parametrize("size", AWKWARD_SIZES)
def test_awkward_rows_and_columns(size, target):
    x = data(size, size, between=(0, 1))
    check(op.ReduceSum(x, [0]), op.ReduceSum(x, [1]), op.ReduceMax(x, [1]), op.ReduceMin(x), target=target)


def test_empty_reductions_give_the_identity():
    x = data(0, 3)
    outputs = (reduce(kind, x, [0]) for kind in ("Sum", "Prod", "Max", "Min", "LogSumExp"))
    check(
        *outputs, oracle=lambda x: [np.full((1, 3), v, np.float32) for v in (0, 1, -np.inf, np.inf, -np.inf)]
    )


def test_integers_and_booleans():
    x, flags = data(7, 17, dtype="int32"), data(17, 3, dtype="bool")
    check(*(reduce(kind, x, [1]) for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2")))
    check(op.ReduceMax(flags, [1]), op.ReduceMin(flags, [1]))


def test_integers_whose_sum_overflows():
    x = given([[2**30] * 4, [-(2**30)] * 4], "int32")
    check(op.ReduceMean(x, [1], keepdims=0), oracle=lambda x: [x[:, 0]])
    check(op.ReduceL2(given([40_000] * 4, "int32")), oracle=lambda x: [np.int32([80_000])])
    check(op.ReduceLogSum(given([2**30] * 4, "int32")), oracle=lambda x: [np.int32([np.log(2.0**32)])])


def test_float16_adds_up_in_float32():
    x = given(np.ones(70_000, np.float16))
    check(op.ReduceMean(x, keepdims=0), oracle=lambda x: [np.float16(1)])


def test_log_sum_exp_of_extreme_values():
    x = given([[1000, 1000], [-1000, -1001], [-np.inf, -np.inf], [np.inf, 0]])
    check(op.ReduceLogSumExp(x, [1], keepdims=0), oracle=lambda x: [np.logaddexp.reduce(x, axis=1)])


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("element_type", [TensorProto.FLOAT, TensorProto.INT32])
def test_position_of_extreme_among_ties(element_type, last):
    x = op.Cast(data(7, 77, dtype="int8"), to=element_type)
    check(op.ArgMax(x, axis=1, select_last_index=last), op.ArgMin(x, keepdims=0, select_last_index=last))


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_running_sums(exclusive, reverse):
    x = data(3, "n", 7)
    sums = [op.CumSum(x, axis, exclusive=exclusive, reverse=reverse) for axis in (1, -1)]
    check(*sums, sizes=each(n=[0, 1, 17]))


def test_symbolic_extent():
    x = data("rows", "n")
    outputs = op.ReduceMean(x, [1]), op.ReduceMax(x, [0]), op.ArgMax(x, axis=1)
    check(*outputs, sizes=each(rows=AWKWARD_SIZES[::-1], n=AWKWARD_SIZES))


def test_an_axis_may_be_named_twice():
    check(op.ReduceSum(data(2, 3, 4), [1, -2, 0], keepdims=0), op.ReduceMean(data(2, 3), [1, 1]))


def test_the_mean_of_nothing_and_the_sum_of_a_scalar():
    check(
        op.ReduceMean(data("n", 3), [0]), op.ReduceSum(op.Squeeze(data("n")), [-1]), sizes=each(n=[0, 1, 3])
    )


@pytest.mark.parametrize("shape", [(70, 2500), ("rows", "n")], ids=["fixed", "open"])
def test_running_sums_of_wide_and_long_tables(shape):
    x = data(*shape, dtype="int32")
    sums = op.CumSum(x, 0), op.CumSum(x, 1), op.CumSum(x, 0, exclusive=1, reverse=1)
    check(*sums, sizes=each(rows=[3], n=[2077]))


@pytest.mark.parametrize("shape", [(1, "n"), (1, 1000), (40, 1000), (3, 67)])
def test_a_wide_running_sum_is_cut_into_vectors(shape):
    """Whether or not it has steps, and whatever its width."""
    y = op.CumSum(data(*shape), 0)
    widths = re.findall(r", 1, (\d+)\)", emit("lowered", y, target="cpu:arch=x86-64"))
    assert max(map(int, widths)) == 16
    check(y, sizes=each(n=[5, 2077]))


@pytest.mark.parametrize(
    "terms",
    [[1e8, *[0] * 15, -1e8, 1, 1, 1], [3e38] * 2 + [-3e38] * 18, [-3e38, *[0] * 15, 3e38, 3e38]],
    ids=["cancelling", "overflowing", "nearly overflowing"],
)
def test_a_running_sum_keeps_its_order(terms):
    check(op.CumSum(given(terms), 0))
