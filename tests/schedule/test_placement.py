"""compute_inline, reverse_compute_inline, compute_at and reverse_compute_at."""

import numpy as np
from programs import Program, chain, extents, fork, matmul, names, padded_window, refused, stencil

import kiln


def test_compute_inline_serves_every_consumer():
    program = fork()
    s = program.schedule
    s.compute_inline("b")
    assert names(s.get_blocks()) == ["c", "d"]
    assert "alloc" not in str(s)
    program.check()


def test_inlined_padding_still_guards_its_read():
    program = padded_window()
    s = program.schedule
    s.compute_inline("padded")
    assert s.describe("window").reads == program.inputs
    program.check()


def test_compute_inline_refusals():
    s = matmul(relu=True).schedule
    with refused(s, "cannot inline block 'c': block 'c' is a reduction", "compute_at"):
        s.compute_inline("c")
    with refused(s, "cannot inline block 'd': it is an output of the program", "reverse_compute_inline"):
        s.compute_inline("d")


def test_reverse_compute_inline_keeps_the_producer_s_loops():
    a = kiln.placeholder((6, 10), name="a")
    b = kiln.compute(a.shape, lambda i, j: a[i, j] * 2, name="b")
    c = kiln.compute((10, 6), lambda y, x: b[x, y] + 1, name="c")
    program = Program([a], [c], lambda a: a.T * 2 + 1)
    s = program.schedule
    s.reverse_compute_inline("c")
    assert (names(s.get_blocks()), extents(s, "b"), s.describe("b").writes) == (["b"], [6, 10], [c])
    program.check()


def test_reverse_compute_inline_refusals():
    for program, block, reason, hint in [
        (stencil(), "c", "it does not read each element of 'b' exactly once", "compute_inline"),
        (fork(), "c", "other blocks read 'b' too", "reverse_compute_at"),
        (chain(), "b", "it reads only inputs", "compute_inline"),
        (matmul(relu=True), "d", "block 'c' is a reduction", "reverse_compute_at"),
    ]:
        with refused(program.schedule, f"block '{block}': {reason}", hint):
            program.schedule.reverse_compute_inline(block)


def test_compute_at_computes_the_region_that_is_read():
    program = stencil()
    s = program.schedule
    tile, _ = s.split(s.get_loop("y"), [None, 3])
    s.compute_at("b", tile)
    assert (s.get_loops("b")[0], extents(s, "b")) == (tile, [3, 5, 5])
    program.check()


def test_compute_at_moves_a_whole_reduction():
    program = matmul(relu=True)
    s = program.schedule
    s.compute_at("c", s.get_loop("y"))
    assert extents(s, "c") == [12, 1, 20, 7]
    program.check()


def test_compute_at_needs_every_consumer_under_the_loop():
    s = fork().schedule
    with refused(
        s, "cannot move block 'b': its consumer, block 'd', is not under loop 'y'", "all its consumers"
    ):
        s.compute_at("b", s.get_loop("y"))


def test_an_output_is_computed_whole():
    s = chain().schedule
    with refused(s, "cannot move block 'c': 'c' is an output of the program", "cache_write"):
        s.compute_at("c", s.get_loop("i"))


def test_a_placed_producer_is_not_left_behind():
    s = chain().schedule
    copy = s.cache_read("b", 0)
    s.compute_at(copy, s.get_loop("i"))
    with refused(
        s,
        "cannot move block 'b': its producer, block 'a_local', is computed inside loop 'i'",
        "consumers first",
    ):
        s.compute_at("b", s.get_loop("y"))


def test_reverse_compute_at_follows_the_producer_s_tiles():
    program = matmul(relu=True)
    s = program.schedule
    i, j, k = s.get_loops("c")
    tile, inner = s.split(j, [None, 8])
    s.reorder(tile, k, inner)
    s.reverse_compute_at("d", tile)
    assert (s.get_loops("d")[:2], extents(s, "d")) == ([i, tile], [12, 3, 8])
    program.check()


def test_an_epilogue_never_sees_partial_sums():
    s = matmul(relu=True).schedule
    _, j, k = s.get_loops("c")
    s.reorder(k, j)
    for loop in (k, j):
        with refused(
            s, f"cannot move block 'd': loop '{loop.name}' holds only partial results of block 'c'", "outside"
        ):
            s.reverse_compute_at("d", loop)


def test_a_reduction_can_follow_its_producer():
    a = kiln.placeholder((5, 9), name="a")
    squares = kiln.compute(a.shape, lambda i, j: a[i, j] * a[i, j], name="squares")
    k = kiln.reduce_axis(9)
    total = kiln.compute((5,), lambda y: kiln.sum(squares[y, k], axis=k), name="total")
    program = Program([a], [total], lambda a: np.square(a).sum(axis=1))
    s = program.schedule
    s.reverse_compute_at("total", s.get_loop("i"))
    assert names(s.get_loops("total"))[0] == "i"
    program.check()


def test_reverse_compute_at_does_not_read_ahead():
    s = stencil().schedule
    with refused(
        s,
        "cannot move block 'c': an iteration of loop 'i' does not finish all that it would read of 'b'",
        "compute_at",
    ):
        s.reverse_compute_at("c", s.get_loop("i"))


def test_reverse_compute_at_takes_a_loop_of_the_producer():
    s = fork().schedule
    with refused(
        s, "cannot move block 'd': its last producer is not under loop 'y'", "a loop of the producer"
    ):
        s.reverse_compute_at("d", s.get_loop("y"))


def test_a_reshape_of_registers_reads_them_as_they_were_written():
    a = kiln.placeholder((6, 4), name="a")
    b = kiln.compute(a.shape, lambda i, j: a[i, j] * 2, name="b")
    c = kiln.compute((24,), lambda x: b[x // 4, x % 4] + 1, name="c")
    program = Program([a], [c], lambda a: a.ravel() * 2 + 1)
    s = program.schedule
    s.split(s.get_loop("j"), [None, 3])
    s.set_scope("b", "local")
    s.reverse_compute_at("c", s.get_loop("i"))
    assert "c[vx] = b[vb, vb_1] + 1.0" in str(s)
    program.check()
