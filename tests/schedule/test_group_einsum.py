"""group_einsum."""

import numpy as np
import pytest
from programs import Program, extents, matmul, refused, row_sums

import kiln


def convolution(batch=2):
    """The block y, over n, o and i, and then c and k."""
    x, w = kiln.placeholder((batch, 3, 8), name="x"), kiln.placeholder((5, 3, 2), name="w")
    c, k = kiln.reduce_axis(3, name="c"), kiln.reduce_axis(2, name="k")
    y = kiln.compute(
        (batch, 5, 7), lambda n, o, i: kiln.sum(x[n, c, i + k] * w[o, c, k], axis=[c, k]), name="y"
    )

    def reference(x, w):
        return np.einsum("ncik,ock->noi", np.lib.stride_tricks.sliding_window_view(x, 2, 2), w)

    return Program([x, w], [y], reference)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([0, 1, 0, 2, 2], [14, 5, 6]),
        ([7, 1, 7, 9, 8], [5, 14, 2, 3]),
        ([0, 0, 0, 1, 1], [70, 6]),
        ([1, 2, 3, 0, 0], [2, 5, 7, 6]),
    ],
)
def test_iterators_with_one_number_become_one(groups, expected):
    program = convolution()
    program.schedule.group_einsum("y", groups)
    assert extents(program.schedule, "y") == expected
    program.check()


def test_the_result_can_be_padded_to_tiles_at_any_size():
    program = convolution(kiln.dim("batch"))
    program.schedule.group_einsum("y", [0, 1, 0, 2, 2])
    program.schedule.pad_einsum("y", [4, 4, 4])
    assert extents(program.schedule, "y")[1:] == [8, 8]
    program.check(sizes=[{"batch": 0}, {"batch": 3}])


def test_refusals():
    s = row_sums().schedule
    with refused(s, "it is not a sum of products of two tensors", "fuse"):
        s.group_einsum("total", [0, 1])
    s = matmul().schedule
    with refused(s, "it takes a number for each of its 3 iterators", "one number"):
        s.group_einsum("c", [0, 1])
    with refused(s, "group 1 has both spatial and reduction iterators", "different numbers"):
        s.group_einsum("c", [0, 1, 1])
    s.split(s.get_loop("j"), [None, 8])
    with refused(s, "its loops have already been scheduled", "take this step first"):
        s.group_einsum("c", [0, 1, 2])
