"""parallel, vectorize, unroll and bind."""

import pytest
from programs import chain, matmul, raises, refused, row_argmax, row_sums, stencil

import kiln


@pytest.mark.parametrize("threads", [1, 2])
def test_parallel(threads):
    program = matmul()
    s = program.schedule
    s.parallel(s.get_loop("i"))
    assert "parallel for i in" in str(s)
    program.check(threads=threads)


def test_a_buffer_under_a_parallel_loop_is_private():
    program = stencil(rows=64, columns=33)
    s = program.schedule
    s.compute_at("b", s.get_loop("y"))
    s.parallel(s.get_loop("y"))
    assert str(s).index("parallel for") < str(s).index("alloc b")
    program.check(threads=2)


@pytest.mark.parametrize(("step", "verb"), [("parallel", "parallelize"), ("vectorize", "vectorize")])
def test_a_reduction_loop_is_not_concurrent(step, verb):
    s = matmul().schedule
    with refused(
        s, f"cannot {verb} loop 'k' of block 'c': it carries a sum", f"rfactor(k) first, and {verb}"
    ):
        getattr(s, step)(s.get_loop("k"))


def test_a_tuple_reduction_is_not_parallel_either():
    s = row_argmax().schedule
    with refused(s, "cannot parallelize loop 'k' of block 'best': it carries a reduction", "rfactor(k)"):
        s.parallel(s.get_loop("k"))


def test_shifted_tiles_overlap_and_so_are_not_parallel():
    s = chain().schedule
    outer, _ = s.split(s.get_loop("x"), [None, 4], "shift")
    reason = "it has iterations that may touch the same elements of 'c'"
    with refused(s, f"cannot parallelize loop 'x_0' of block 'c': {reason}", "separate"):
        s.parallel(outer)


@pytest.mark.parametrize("lanes", [3, 8, 16])
def test_vectorize(lanes, target):
    program = chain(columns=19)
    s = program.schedule
    s.vectorize(s.split(s.get_loop("x"), [None, lanes])[1])
    assert f"vector for x_1 in range({lanes})" in str(s)
    assert f", 1, {lanes})]" in kiln.emit(s, "lowered", target=target)
    program.check(target=target)


def test_a_vector_loop_may_stride_and_hold_a_reduction():
    program = row_sums(rows=8)
    s = program.schedule
    s.vectorize(s.get_loop("i"))
    assert "vector for i in" in str(s)
    program.check()


def test_vector_loops_do_not_nest():
    s = chain().schedule
    s.vectorize(s.get_loop("x"))
    with refused(s, "cannot vectorize loop 'y' of block 'c': it holds the vector loop 'x'", "innermost"):
        s.vectorize(s.get_loop("y"))


def test_lanes_have_no_buffers_of_their_own():
    s = chain().schedule
    x = s.get_loop("x")
    s.vectorize(x)
    with refused(
        s, "cannot move block 'b': the vector loop 'x' would need a copy of 'b' for each lane", "further out"
    ):
        s.compute_at("b", x)


def test_unroll():
    program = matmul()
    s = program.schedule
    s.unroll(s.get_loop("k"))
    assert "unrolled for k in" in str(s)
    assert "for k in" not in kiln.emit(s, "lowered")
    program.check()


@pytest.mark.parametrize(
    ("step", "columns", "reason"),
    [
        ("vectorize", kiln.dim("n"), "it has the extent n, which is not a positive constant"),
        ("unroll", kiln.dim("n"), "it has the extent n, which is not a positive constant"),
        ("vectorize", 5000, "it would have more than 2048 lanes"),
        ("unroll", 5000, "it would make 5000 copies"),
    ],
)
def test_vector_and_unrolled_loops_are_short(step, columns, reason):
    s = chain(columns=columns).schedule
    with refused(s, f"cannot {step} loop 'x' of block 'c': {reason}", "split it"):
        getattr(s, step)(s.get_loop("x"))


def test_a_loop_runs_in_one_way():
    s = chain().schedule
    s.unroll(s.get_loop("x"))
    with refused(s, "cannot vectorize loop 'x' of block 'c': loop 'x' is already unrolled", "last"):
        s.vectorize(s.get_loop("x"))


def test_bind():
    program = matmul()
    s = program.schedule
    i, j, _ = s.get_loops("c")
    axes = ["blockIdx.x", "vthread.y", "threadIdx.z"]
    for loop, axis in zip([i, *s.split(j, [None, 8])], axes, strict=True):
        s.bind(loop, axis)
        assert f"({axis}) for {loop.name} in" in str(s)
    program.check()


def test_only_a_thread_may_take_a_reduction_loop():
    program = row_sums()
    s = program.schedule
    with refused(s, "cannot bind loop 'k' of block 'total': it carries a sum", "rfactor(k)"):
        s.bind(s.get_loop("k"), "blockIdx.x")
    s.bind(s.get_loop("k"), "threadIdx.x")
    program.check()


def test_an_axis_is_bound_once_in_a_nest():
    s = chain().schedule
    s.bind(s.get_loop("y"), "threadIdx.x")
    with refused(
        s, "cannot bind loop 'x' of block 'c': loops 'y' and 'x' would both be threadIdx.x", "another axis"
    ):
        s.bind(s.get_loop("x"), "threadIdx.x")
    with raises("'warp' is not a thread axis; choose from blockIdx.x"):
        s.bind(s.get_loop("x"), "warp")
