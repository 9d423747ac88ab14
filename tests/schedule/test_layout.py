"""transform_layout, pad_einsum and decompose_padding."""

import numpy as np
import pytest
from programs import chain, extents, matmul, names, padded_window, raises, refused, row_sums

import kiln


@pytest.mark.parametrize(
    ("index_map", "shape"),
    [
        (lambda i, j: (j, i), (10, 6)),
        (lambda i, j: i * 10 + j, (60,)),
        (lambda i, j: [j // 5, i, j % 5], (2, 6, 5)),
        (lambda i, j: (j // 4, i, j % 4), (3, 6, 4)),
    ],
)
def test_transform_layout(index_map, shape):
    program = chain()
    s = program.schedule
    s.transform_layout("b", index_map)
    assert s.describe("b").writes[0].shape == shape
    program.check()


def test_only_a_pad_value_makes_the_holes_readable():
    def tiles(i, j):
        return j // 4, i, j % 4

    s = chain().schedule
    s.transform_layout("b", tiles)
    with refused(s, "block 'c': the layout of 'b' has elements that nothing writes", "pad value"):
        s.cache_read("c", 0)

    program = chain()
    s = program.schedule
    s.transform_layout("b", tiles, pad_value=-1.5)
    assert names(s.get_blocks()) == ["b_pad", "b", "c"]
    assert "= -1.5" in str(s)
    s.cache_read("c", 0)
    program.check()


@pytest.mark.parametrize(
    ("index_map", "reason", "hint"),
    [
        (lambda i, j: i + j, "the map may send two elements to one place", "each index once"),
        (lambda i, j: (i, j // 2), "the map may send two elements to one place", "i // c and i % c"),
        (lambda i, j: (i - 1, j), "the index i0 - 1 is not a non-negative function", "build the map"),
    ],
)
def test_transform_layout_refusals(index_map, reason, hint):
    s = chain().schedule
    with refused(s, f"cannot transform the layout of block 'b': {reason}", hint):
        s.transform_layout("b", index_map)


def test_an_index_map_returns_indices():
    with raises("an index map must return expressions or numbers, but it returned None"):
        chain().schedule.transform_layout("b", lambda i, j: None)


def test_pad_einsum_makes_every_tile_whole():
    program = matmul()
    s = program.schedule
    s.pad_einsum("c", [1, 8, 4])
    assert extents(s, "c") == [12, 24, 8]
    s.split(s.get_loop("j"), [None, 8])
    assert "when" not in str(s)
    program.check()


def test_padding_an_einsum_makes_no_nan_of_an_infinity():
    s = matmul(2, 3, 3).schedule
    s.pad_einsum("c", [4, 4, 4])
    feeds = {"a": np.full((2, 3), np.inf, "float32"), "b": np.ones((3, 3), "float32")}
    assert np.isposinf(kiln.build(s).run(feeds)["c"]).all()


def test_pad_einsum_refusals():
    s = row_sums().schedule
    with refused(s, "cannot pad block 'total': it is not a sum of products of two tensors", "reindex"):
        s.pad_einsum("total", [4, 4])
    s = matmul().schedule
    with refused(
        s, "cannot pad block 'c': it takes a positive multiple for each of its 3 iterators", "give 1"
    ):
        s.pad_einsum("c", [4, 4])
    s.split(s.get_loop("j"), [None, 8])
    with refused(s, "cannot pad block 'c': its loops have already been scheduled", "this step first"):
        s.pad_einsum("c", [4, 4, 4])


def test_decompose_padding():
    program = padded_window()
    s = program.schedule
    border = s.decompose_padding("padded", s.get_loop("p"))
    assert (s.describe(border).reads, s.describe("padded").reads) == ([], program.inputs)
    assert "if_then_else" not in str(s)
    program.check()


def test_decompose_padding_refusals():
    s = padded_window().schedule
    with refused(
        s, "cannot decompose the padding of block 'window': it is not if_then_else(", "a block that pads"
    ):
        s.decompose_padding("window", s.get_loop("i"))
    with refused(
        s, "cannot decompose the padding of block 'padded': it is not under loop 'i'", "its own loops"
    ):
        s.decompose_padding("padded", s.get_loop("i"))
