"""Schedules of programs whose sizes are known only when they run."""

import numpy as np
import pytest
from programs import Program, chain, matmul, raises, refused, row_sums, stencil

import kiln

SIZES = [{"n": size} for size in (0, 1, 7, 8, 9, 33)]


@pytest.mark.parametrize("tail", ["guard", "peel"])
@pytest.mark.parametrize("axis", ["rows", "columns", "depth"])
def test_one_build_of_a_tiled_matmul_serves_every_size(axis, tail):
    program = matmul(**{axis: kiln.dim("n")})
    s = program.schedule
    i, j, k = s.get_loops("c")
    io, ii = s.split(i, [None, 2], tail)
    jo, ji = s.split(j, [None, 8], tail)
    s.reorder(io, jo, k, ii, ji)
    s.reverse_compute_at(s.cache_write("c"), jo)
    s.unroll(ii)
    s.vectorize(ji)
    s.parallel(io)
    program.check(SIZES)


def test_the_rules_schedule_a_symbolic_program():
    n = kiln.dim("n")
    matmul(n, n, n, relu=True).check(SIZES)


def test_symbolic_loops_fuse():
    program = chain(kiln.dim("m"), kiln.dim("n"))
    s = program.schedule
    s.compute_inline("b")
    fused = s.fuse(*s.get_loops("c"))
    assert str(s.describe(fused).extent) == "m * n"
    s.vectorize(s.split(fused, [None, 4])[1])
    program.check([{"m": 3, "n": 5}, {"m": 4, "n": 1}, {"m": 2, "n": 0}])


def test_a_symbolic_reduction_factors():
    program = row_sums(columns=kiln.dim("n"))
    s = program.schedule
    _, lanes = s.split(s.get_loop("k"), [None, 8])
    s.rfactor(lanes, -1)
    s.vectorize(lanes)
    program.check(SIZES)


def test_a_buffer_of_symbolic_rows_rolls():
    program = stencil(columns=kiln.dim("n"))
    s = program.schedule
    s.compute_at("b", s.get_loop("y"))
    s.rolling_buffer("b")
    program.check(SIZES)


def test_a_dimension_s_range_decides_what_is_legal():
    s = chain(columns=kiln.dim("n")).schedule
    with refused(s, "cannot split loop 'x' of block 'c': it may be shorter than one tile", "'guard'"):
        s.split(s.get_loop("x"), [None, 8], "shift")
    with refused(
        s, "cannot split loop 'x' of block 'c': the factors cover 32 iterations, but it has n", "inferred"
    ):
        s.split(s.get_loop("x"), [4, 8])

    program = chain(columns=kiln.dim("n", min=8, max=32))
    s = program.schedule
    s.split(s.get_loop("x"), [None, 8], "shift")
    s.split(s.get_loop("j"), [4, 8])
    program.check([{"n": 8}, {"n": 13}, {"n": 32}])


def test_an_output_s_shape_may_be_an_expression():
    n = kiln.dim("n", min=1)
    a = kiln.placeholder((n,), name="a")
    steps = kiln.compute((n - 1,), lambda i: a[i + 1] - a[i], name="steps")
    Program([a], [steps], np.diff).check([{"n": 1}, {"n": 20}])


def test_a_size_outside_the_range_is_refused():
    program = chain(columns=kiln.dim("n", max=8))
    with raises("the dimension 'n' is 9, outside its range of 0 to 8"):
        program.schedule.interpret(program.feeds(n=9))
    with raises("input 'a' has n = 9, outside the range 0..8"):
        kiln.build(program.schedule).run(program.feeds(n=9))
