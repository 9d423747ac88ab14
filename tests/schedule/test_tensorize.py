"""blockize, tensorize and register_intrinsic."""

import numpy as np
import pytest
from programs import Program, chain, extents, matmul, names, raises, refused

import kiln

OUTER_PRODUCT = """
func description(a: float32[2, 1], b: float32[1, 4]) -> (c: float32[2, 4]) {
  for i in range(2) {
    for j in range(4) {
      for k in range(1) {
        block update(vi: 2 = i, vj: 4 = j, reduce vk: 1 = k) {
          reduce sum c[vi, vj] with a[vi, vk] * b[vk, vj]
        }
      }
    }
  }
}"""

OUTER_PRODUCT_BY_ROWS = """
func implementation(a: float32[2, 1], b: float32[1, 4]) -> (c: float32[2, 4]) {
  unrolled for i in range(2) {
    vector for j in range(4) { c[i, j] = fma(a[i, 0], b[0, j], c[i, j]) }
  }
}"""


def row_dots(depth=128):
    a = kiln.placeholder((3, depth), name="a")
    b = kiln.placeholder((5, depth), name="b")
    k = kiln.reduce_axis(depth)
    c = kiln.compute((3, 5), lambda i, j: kiln.sum(a[i, k] * b[j, k], axis=k), name="c")
    return Program([a, b], [c], lambda a, b: a @ b.T)


def tile_2_by_4(s):
    """Returns the loop that starts a tile."""
    i, j, k = s.get_loops("c")
    io, ii = s.split(i, [None, 2])
    jo, ji = s.split(j, [None, 4])
    s.reorder(io, jo, k, ii, ji)
    return ii


def test_blockize():
    program = matmul()
    s = program.schedule
    tile = s.blockize(tile_2_by_4(s))
    info = s.describe(tile)
    assert (info.pattern, info.spatial_extents, info.reduction_extents) == ("opaque", (6, 5), (7,))
    assert s.get_blocks() == [tile]
    assert names(s.get_child_blocks(tile))[-1] == "c"
    assert extents(s, "c") == [2, 4]
    s.parallel(s.get_loops(tile)[0])
    program.check()


def test_blockize_refusals():
    s = matmul(columns=18).schedule
    start = tile_2_by_4(s)
    with refused(s, "cannot blockize loop 'i_1' of block 'c': the last tile is partial", "pad_einsum"):
        s.blockize(start)
    s = chain().schedule
    s.compute_at("b", s.get_loop("y"))
    with refused(s, "cannot blockize loop 'y': it is not a perfect nest around one block", "further in"):
        s.blockize(s.get_loop("y"))


@pytest.mark.parametrize("blockize_first", [False, True])
def test_the_built_in_dot_product(blockize_first, target):
    program = row_dots()
    s = program.schedule
    _, inner = s.split(s.get_loop("k"), [None, 64])
    tile = s.tensorize(s.blockize(inner) if blockize_first else inner, "dot_64_f32")
    assert extents(s, tile) == [3, 5, 2]
    assert "call dot_64_f32(" in str(s)
    program.check(target=target)


def test_padding_makes_room_for_an_intrinsic():
    program = row_dots(depth=70)
    s = program.schedule
    s.pad_einsum("c", [1, 1, 64])
    s.tensorize(s.split(s.get_loop("k"), [None, 64])[1], "dot_64_f32")
    program.check()


def test_an_intrinsic_of_one_s_own():
    kiln.register_intrinsic("outer_2x4", OUTER_PRODUCT, OUTER_PRODUCT_BY_ROWS)
    program = matmul()
    s = program.schedule
    s.tensorize(tile_2_by_4(s), "outer_2x4")
    assert "call outer_2x4(" in str(s)
    program.check()


def test_compiled_code_runs_the_implementation_and_the_interpreter_the_description():
    kiln.register_intrinsic(
        "miscounted", OUTER_PRODUCT, OUTER_PRODUCT_BY_ROWS.replace("c[i, j]) }", "c[i, j]) + 1.0 }")
    )
    program = matmul(depth=7)
    s, feeds = program.schedule, program.feeds()
    s.tensorize(tile_2_by_4(s), "miscounted")
    np.testing.assert_array_equal(kiln.build(s).run(feeds)["c"], s.interpret(feeds)["c"] + 7)


@pytest.mark.parametrize(
    ("program", "factor", "intrinsic", "reason", "hint"),
    [
        (
            row_dots(),
            32,
            "dot_64_f32",
            "it does not match 'dot_64_f32': its loops are [32], not [64]",
            "split",
        ),
        (matmul(depth=64), 64, "dot_64_f32", "it does not match 'dot_64_f32': b[", "reorder"),
        (
            row_dots(),
            64,
            "dot_9",
            "there is no intrinsic 'dot_9'; the registered ones are ",
            "register",
        ),
    ],
)
def test_tensorize_refusals(program, factor, intrinsic, reason, hint):
    s = program.unscheduled()
    _, inner = s.split(s.get_loop("k"), [None, factor])
    with refused(s, f"cannot tensorize loop 'k_1' of block 'c': {reason}", hint):
        s.tensorize(inner, intrinsic)


@pytest.mark.parametrize(
    ("description", "implementation", "message"),
    [
        (OUTER_PRODUCT, OUTER_PRODUCT_BY_ROWS.replace("[1, 4]", "[1, 8]"), "must have the same parameters"),
        (
            OUTER_PRODUCT_BY_ROWS,
            OUTER_PRODUCT_BY_ROWS,
            "the description must be a loop nest around one block",
        ),
        (OUTER_PRODUCT, OUTER_PRODUCT_BY_ROWS.replace("a[i, 0]", "z[i, 0]"), "implementation:4:46: "),
    ],
)
def test_a_malformed_intrinsic_is_not_registered(description, implementation, message):
    with raises(message):
        kiln.register_intrinsic("malformed", description, implementation)
    s = matmul().schedule
    with raises("there is no intrinsic 'malformed'"):
        s.tensorize(tile_2_by_4(s), "malformed")
