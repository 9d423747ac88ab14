import copy

import pytest
from programs import chain, fork, matmul, names, padded_window, raises, refused, row_argmax, row_sums

import kiln


def test_blocks_and_their_neighbours():
    s = fork().schedule
    assert names(s.get_blocks()) == ["b", "c", "d"]
    assert names(s.get_output_blocks()) == ["c", "d"]
    assert names(s.get_consumers("b")) == ["c", "d"]
    assert names(s.get_producers("d")) == ["b"]
    assert s.get_producers("b") == s.get_consumers("c") == []


def test_loops_are_named_by_the_definition():
    s = matmul().schedule
    loops = s.get_loops(s.get_block("c"))
    assert names(loops) == ["i", "j", "k"]
    assert loops == [s.get_loop(name) for name in "ijk"] == s.get_loops("c")
    assert [(info.extent, info.is_reduction) for info in map(s.describe, loops)] == [
        (12, False),
        (20, False),
        (7, True),
    ]
    assert s.get_child_blocks(loops[0]) == [s.get_block("c")]


def test_describe_gives_a_block_s_structure():
    program = matmul()
    info = program.schedule.describe("c")
    assert (info.name, info.spatial_extents, info.reduction_extents) == ("c", (12, 20), (7,))
    assert (info.reads, info.writes) == (program.inputs, program.outputs)


@pytest.mark.parametrize(
    ("program", "pattern", "reducer"),
    [
        (chain, "map", None),
        (matmul, "contraction", "sum"),
        (padded_window, "window", "sum"),
        (row_sums, "reduction", "sum"),
        (row_argmax, "reduction", "custom"),
    ],
)
def test_patterns(program, pattern, reducer):
    s = program().schedule
    info = s.describe(s.get_output_blocks()[0])
    assert (info.pattern, info.reducer) == (pattern, reducer)


def test_handles_print_their_names_and_serve_as_keys():
    s = matmul().schedule
    block, loop = s.get_block("c"), s.get_loop("k")
    assert [repr(item) for item in (s, block, loop, s.describe(block), s.describe(loop))] == [
        "<kiln.Schedule of c>",
        "<kiln.Block c>",
        "<kiln.Loop k>",
        "<kiln.BlockInfo c: contraction over [12, 20, 7]>",
        "<kiln.LoopInfo k: reduction over 7>",
    ]
    assert len({block, loop, s.get_block("c"), s.get_loop("k"), s.get_loop("i")}) == 3


def test_an_unknown_name_lists_the_known_ones():
    s = chain().schedule
    with refused(s, "there is no block 'z'", "the blocks are b, c"):
        s.compute_inline("z")
    with refused(s, "there is no loop 'z'", "the loops are i, j, y, x"):
        s.get_loop("z")


def test_a_handle_dies_with_what_it_names():
    s = chain().schedule
    block, loop = s.get_block("b"), s.get_loop("x")
    s.compute_inline(block)
    s.split(loop, [2, 5])
    with refused(s, "this block is not in the schedule", "get_blocks"):
        s.get_loops(block)
    with refused(s, "this loop is not in the schedule", "the loops that the step returned"):
        s.unroll(loop)


def test_a_handle_of_another_schedule_is_refused():
    program = chain()
    with refused(program.schedule, "this loop is not in the schedule", ""):
        program.schedule.unroll(program.unscheduled().get_loop("x"))


@pytest.mark.parametrize("duplicate", [kiln.Schedule.copy, copy.copy])
def test_a_copy_is_independent_and_shares_handles(duplicate):
    s = chain().schedule
    loop = s.get_loop("x")
    other = duplicate(s)
    other.unroll(loop)
    assert (s.trace, other.trace) == ("", "unroll(x)\n")


def test_a_block_is_not_a_loop():
    s = chain().schedule
    with raises("one is <kiln.Block b>", TypeError):
        s.reorder(s.get_loop("i"), s.get_block("b"))
    with raises("kiln.Loop", TypeError):
        s.parallel(s.get_block("b"))
