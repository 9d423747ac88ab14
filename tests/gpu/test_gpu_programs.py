"""What the host does between launches, on each kind of GPU: loops, branches, and sizes from data."""

import numpy as np
from gpu_checks import ADRENO, CUDA, assert_near, check, on, run
from graphs import data, onnx_runtime, op, weights
from text_models import floats, parse

import kiln

LOOP_WITH_A_BRANCH = """
g (float[4, 8] x, float[8, 8] w, int64 trips) => (float[4, 8] y, float[n] positive) {
  y = Loop (trips, "", x) <body = step (int64 i, bool go, float[4, 8] h) => (bool more, float[4, 8] next) {
    more = Identity (go)
    one = Constant <value_int = 1> ()
    is_second = Equal (i, one)
    next = If (is_second) <
      then_branch = a () => (float[4, 8] flipped) { flipped = Neg (h) },
      else_branch = b () => (float[4, 8] mixed) { product = MatMul (h, w) mixed = Tanh (product) }>
  }>
  zero = Constant <value_float = 0.0> ()
  mask = Greater (y, zero)
  flat = Constant <value_ints = [-1]> ()
  flat_mask = Reshape (mask, flat)
  positive = Compress (y, flat_mask)
}
"""


@on(ADRENO, CUDA)
def test_a_loop_with_a_branch_and_a_result_of_unknown_length(gpu):
    source = parse(LOOP_WITH_A_BRANCH)
    model = kiln.compile(source, target=gpu)
    for trips in (0, 3):
        feeds = {"x": floats(4, 8), "w": floats(8, 8), "trips": np.array(trips)}
        results = run(model, feeds)
        for name, expected in zip(("y", "positive"), onnx_runtime(source)(feeds), strict=True):
            assert_near(results[name], expected, what=name)


@on(ADRENO, CUDA)
def test_an_empty_result_takes_no_launch(gpu):
    empty = op.ReduceSum(op.Relu(data(3, 0, 5)), [2])
    assert len(check(gpu, empty, op.Neg(data(3))).launches) == 1


@on(ADRENO, CUDA)
def test_products_read_a_models_own_float16(gpu):
    x = op.Conv(data(1, 8, 6, 6, dtype="float16"), weights(12, 8, 3, 3, dtype="float16"), pads=[1] * 4)
    y = op.Conv(op.Relu(x), weights(12, 1, 3, 3, dtype="float16"), group=12, pads=[1] * 4)
    model = check(gpu, y, precision="mixed")
    assert len(model.launches) == 3
