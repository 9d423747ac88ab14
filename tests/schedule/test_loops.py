"""split, fuse, reorder, merge, partition and add_unit_loop."""

import pytest
from programs import Program, chain, extents, fork, matmul, names, raises, refused, stencil

import kiln


@pytest.mark.parametrize(
    ("factors", "expected"),
    [([None, 5], [4, 5]), ([2, None], [2, 10]), ([2, None, 2], [2, 5, 2]), ([4, 5], [4, 5])],
)
def test_an_exact_split_needs_no_guard(factors, expected):
    program = matmul()
    s = program.schedule
    loops = s.split(s.get_loop("j"), factors)
    assert s.get_loops("c")[1:-1] == loops
    assert extents(s, "c") == [12, *expected, 7]
    assert "when" not in str(s)
    program.check()


@pytest.mark.parametrize(
    ("tail", "mark"),
    [("guard", "when j_0 * 8 + j_1 < 20"), ("peel", "range(3) peel"), ("shift", "min(j_0 * 8, 12)")],
)
def test_tail_policies(tail, mark, target):
    program = matmul()
    s = program.schedule
    outer, inner = s.split(s.get_loop("j"), [None, 8], tail)
    s.reorder(outer, s.get_loop("k"), inner)
    s.vectorize(inner)
    assert mark in str(s)
    program.check(target=target)


def test_a_fitted_tile_is_no_longer_than_its_loop():
    program = matmul()
    s = program.schedule
    outer, inner = s.split(s.get_loop("j"), [None, 32], "fit")
    assert [int(s.describe(loop).extent) for loop in (outer, inner)] == [1, 20]
    program.check()


def test_a_split_reduction_loop_is_guarded():
    program = matmul()
    s = program.schedule
    s.split(s.get_loop("k"), [None, 4])
    assert extents(s, "c") == [12, 20, 2, 4]
    program.check()


@pytest.mark.parametrize(
    ("loop", "factors", "tail", "reason", "hint"),
    [
        ("j", [2, 8], "guard", "the factors cover 16 iterations, but it has 20", "inferred"),
        ("j", [None, None], "guard", "it takes two factors or more, and infers at most one", "[None, 16]"),
        ("j", [20], "guard", "it takes two factors or more", "[None, 16]"),
        ("j", [None, 0], "guard", "the factor 0 is out of range", "positive"),
        ("j", [None, 32], "shift", "it may be shorter than one tile", "'guard' or 'peel'"),
        ("j", [None, 2, 4], "shift", "a shift takes two factors", "'guard' or 'peel'"),
        ("k", [None, 4], "shift", "block 'c' cannot run twice", "'guard' or 'peel'"),
    ],
)
def test_split_refusals(loop, factors, tail, reason, hint):
    s = matmul().schedule
    with refused(s, f"cannot split loop '{loop}' of block 'c': {reason}", hint):
        s.split(s.get_loop(loop), factors, tail)


def test_an_unknown_tail_policy_lists_the_others():
    s = matmul().schedule
    with raises("'round' is not a tail policy; choose from guard, peel, shift"):
        s.split(s.get_loop("j"), [None, 8], tail="round")


def test_a_loop_is_shaped_before_it_is_annotated():
    s = matmul().schedule
    i, j, _ = s.get_loops("c")
    s.parallel(i)
    with refused(
        s, "cannot split loop 'i' of block 'c': loop 'i' is already parallel", "shape the loops first"
    ):
        s.split(i, [None, 2])
    with refused(
        s, "cannot fuse loop 'i' of block 'c': loop 'i' is already parallel", "shape the loops first"
    ):
        s.fuse(i, j)


def test_fuse():
    program = matmul()
    s = program.schedule
    i, j, k = s.get_loops("c")
    fused = s.fuse(i, j)
    assert (s.get_loops("c"), extents(s, "c")) == ([fused, k], [240, 7])
    s.split(fused, [None, 7])
    program.check()


@pytest.mark.parametrize(
    ("loops", "reason", "hint"),
    [
        ("ji", "the loops are not adjacent and in order", "reorder"),
        ("ik", "the loops are not adjacent and in order", "reorder"),
        ("jk", "they drive both spatial and reduction iterators of block 'c'", "spatial loops with spatial"),
        ("ii", "loop 'i' of block 'c' is listed twice", "once"),
    ],
)
def test_fuse_refusals(loops, reason, hint):
    s = matmul().schedule
    with refused(s, f"cannot fuse loop '{loops[0]}' of block 'c': {reason}", hint):
        s.fuse(*map(s.get_loop, loops))


@pytest.mark.parametrize(
    ("listed", "expected"), [("kji", "kji"), ("kj", "ikj"), ("ki", "kji"), ("ji", "jik")]
)
def test_reorder_leaves_the_other_loops_in_place(listed, expected):
    program = matmul()
    s = program.schedule
    s.reorder(*map(s.get_loop, listed))
    assert names(s.get_loops("c")) == list(expected)
    program.check()


def test_reorder_takes_one_perfect_nest():
    s = chain().schedule
    i, y, x = map(s.get_loop, "iyx")
    with refused(
        s, "cannot reorder loop 'y' of block 'c': the loops are not one perfect nest", "shape the loops"
    ):
        s.reorder(y, i)
    s.compute_at("b", y)
    with refused(
        s, "cannot reorder loop 'x' of block 'c': the loops are not one perfect nest", "before placing"
    ):
        s.reorder(x, y)


def test_a_shifted_tile_stays_outside_its_reduction():
    s = matmul().schedule
    outer, _ = s.split(s.get_loop("j"), [None, 8], "shift")
    with refused(s, "cannot reorder loop 'k' of block 'c': block 'c' would accumulate twice", "tail policy"):
        s.reorder(s.get_loop("k"), outer)


def test_merge():
    program = fork()
    s = program.schedule
    merged = s.merge(*map(s.get_loop, "iyv"))
    assert names(s.get_child_blocks(merged)) == ["b", "c", "d"]
    s.parallel(merged)
    program.check()


def test_merge_takes_neighbours_of_one_extent():
    s = fork().schedule
    with refused(
        s,
        "cannot merge loop 'i' of block 'b': it takes two loops or more that stand side by side",
        "compute_at",
    ):
        s.merge(s.get_loop("i"), s.get_loop("v"))
    s = stencil().schedule
    with refused(s, "cannot merge loop 'i' of block 'b': the extents 10 and 8 differ", "split or partition"):
        s.merge(s.get_loop("i"), s.get_loop("y"))


def test_merge_does_not_read_ahead_of_the_producer():
    a = kiln.placeholder((8,), name="a")
    b = kiln.compute((8,), lambda i: a[i] * 2, name="b")
    c = kiln.compute((8,), lambda x: b[7 - x], name="c")
    s = kiln.Schedule([a], [c])
    with refused(
        s,
        "cannot merge loop 'i' of block 'b': an iteration would use elements of 'b' that another",
        "compute_at",
    ):
        s.merge(s.get_loop("i"), s.get_loop("x"))


@pytest.mark.parametrize(("loop", "expected"), [("j", [1, 4, 15]), ("k", [1, 4, 2])])
def test_partition(loop, expected):
    program = matmul()
    s = program.schedule
    pieces = s.partition(s.get_loop(loop), [1, 5])
    assert [s.describe(piece).extent for piece in pieces] == expected
    assert len(s.get_blocks()) == 3
    s.unroll(pieces[1])
    program.check()


@pytest.mark.parametrize("cuts", [[], [0], [20], [5, 5], [6, 2]])
def test_cuts_rise_inside_the_loop(cuts):
    s = matmul().schedule
    with refused(
        s, "cannot partition loop 'j' of block 'c': the cuts must rise, and lie strictly between 0 and 20", ""
    ):
        s.partition(s.get_loop("j"), cuts)


def test_add_unit_loop():
    program = chain()
    s = program.schedule
    outermost = s.add_unit_loop(s.get_loop("y"))
    s.add_unit_loop("c")
    assert extents(s, "c") == [1, 6, 10, 1]
    s.compute_at("b", outermost)
    program.check()


def test_a_scalar_gets_its_first_loop_from_add_unit_loop():
    a = kiln.placeholder((), name="a")
    program = Program([a], [kiln.compute((), lambda: a[()] + 1, name="b")], lambda a: a + 1)
    s = program.schedule
    with refused(s, "cannot fuse no loops at all", "add_unit_loop"):
        s.fuse(*s.get_loops("b"))
    s.bind(s.add_unit_loop("b"), "threadIdx.x")
    program.check()
