"""decompose_reduction and rfactor."""

import numpy as np
import pytest
from programs import Program, chain, extents, matmul, refused, row_argmax, row_sums

import kiln


@pytest.mark.parametrize(("loop", "shared"), [("i", 0), ("j", 1), ("k", 2)])
def test_decompose_reduction(loop, shared):
    program = matmul()
    s = program.schedule
    init = s.decompose_reduction("c", s.get_loop(loop))
    assert s.get_blocks() == [init, s.get_block("c")]
    assert extents(s, init) == [12, 20]
    assert len(set(s.get_loops(init)) & set(s.get_loops("c"))) == shared
    assert "init {" not in str(s).replace(init.name, "")
    program.check()


def test_decompose_reduction_refusals():
    s = matmul(relu=True).schedule
    _, j, k = s.get_loops("c")
    s.reorder(k, j)
    with refused(
        s,
        "cannot decompose block 'c': the init would run in every step of loop 'k'",
        "outermost reduction loop",
    ):
        s.decompose_reduction("c", j)
    with refused(s, "cannot decompose block 'c': it is not under loop 'y'", "its own loops"):
        s.decompose_reduction("c", s.get_loop("y"))
    s.decompose_reduction("c", k)
    with refused(s, "cannot decompose block 'c': it has no init", "once"):
        s.decompose_reduction("c", k)


@pytest.mark.parametrize(("axis", "shape"), [(0, (4, 5)), (1, (5, 4)), (-1, (5, 4))])
def test_rfactor_frees_a_reduction_loop_to_run_in_parallel(axis, shape):
    program = row_sums(columns=23)
    s = program.schedule
    outer, _ = s.split(s.get_loop("k"), [4, None])
    partial = s.rfactor(outer, axis)
    assert s.describe(partial).writes[0].shape == shape
    assert s.get_consumers(partial) == [s.get_block("total")]
    s.parallel(outer)
    program.check(threads=2)


@pytest.mark.parametrize("make_program", [row_sums, row_argmax])
def test_rfactor_frees_it_to_be_a_vector(make_program, target):
    program = make_program(columns=37)
    s = program.schedule
    _, lanes = s.split(s.get_loop("k"), [None, 8])
    s.rfactor(lanes, axis=-1)
    s.vectorize(lanes)
    program.check(target=target)


def test_rfactor_takes_a_reducer_of_one_s_own():
    a = kiln.placeholder((29,), "int32", name="a")
    k = kiln.reduce_axis(29)

    def widen(x, y):
        return kiln.minimum(x[0], y[0]), kiln.maximum(x[1], y[1])

    bounds = kiln.compute((), lambda: kiln.reduce((a[k], a[k]), k, (100, -100), widen), name="bounds")
    program = Program([a], bounds, lambda a: (np.min(a), np.max(a)))
    s = program.schedule
    partial = s.rfactor(s.split(s.get_loop("k"), [None, 4])[1])
    assert [part.shape for part in s.describe(partial).writes] == [(4,), (4,)]
    program.check()


def test_rfactor_refusals():
    s = chain().schedule
    with refused(s, "cannot factor loop 'x' of block 'c': it is not a reduction loop", "reduction iterator"):
        s.rfactor(s.get_loop("x"))
    s = row_sums().schedule
    k = s.get_loop("k")
    with refused(
        s, "cannot factor loop 'k' of block 'total': the partial results have no such axis", "from 0 to 1"
    ):
        s.rfactor(k, 2)
    s.decompose_reduction("total", k)
    with refused(
        s,
        "cannot factor loop 'k' of block 'total': more than one block writes 'total'",
        "before decompose_reduction",
    ):
        s.rfactor(k)
