"""Small tensor programs, each with its NumPy twin, and the checks that the tests of schedules share."""

import contextlib
import re

import numpy as np
import pytest

import kiln


class Program:
    """A schedule, and `reference`, a function from the input arrays to the output, or a tuple of them."""

    def __init__(self, inputs, outputs, reference):
        self.inputs, self.outputs, self.reference = inputs, outputs, reference
        self.schedule = self.unscheduled()

    def unscheduled(self):
        return kiln.Schedule(self.inputs, self.outputs)

    def feeds(self, **sizes):
        """Small whole numbers, so that a sum is exact in any order."""
        rng = np.random.default_rng(0)
        shapes = [[sizes.get(str(extent), extent) for extent in x.shape] for x in self.inputs]
        arrays = [rng.integers(-9, 10, shape) for shape in shapes]
        return {x.name: array.astype(x.dtype) for x, array in zip(self.inputs, arrays, strict=True)}

    def check(self, sizes=({},), **options):
        """Holds the interpreter and the compiled code to NumPy, and replays the trace from the start."""
        replayed = self.unscheduled()
        replayed.replay(self.schedule.trace)
        assert (str(replayed), replayed.trace) == (str(self.schedule), self.schedule.trace)

        model = kiln.build(self.schedule, **options)
        for size in sizes:
            feeds = self.feeds(**size)
            expected = self.reference(*feeds.values())
            expected = expected if isinstance(expected, tuple) else (expected,)
            for run in (self.schedule.interpret, model.run):
                results = run(feeds)
                assert list(results) == [output.name for output in self.outputs]
                for actual, wanted in zip(results.values(), expected, strict=True):
                    np.testing.assert_array_equal(actual, wanted, f"{run.__name__} at {size}", strict=True)


@contextlib.contextmanager
def refused(s, message, hint):
    """The step must fail with `message`, give a hint that has `hint` in it, and change nothing."""
    before = (str(s), s.trace)
    with pytest.raises(kiln.ScheduleError, match=f"{re.escape(message)}.*\n  hint: .*{re.escape(hint)}"):
        yield
    assert (str(s), s.trace) == before


def raises(message, kind=kiln.Error):
    return pytest.raises(kind, match=re.escape(message))


def extents(s, block):
    return [s.describe(loop).extent for loop in s.get_loops(block)]


def names(handles):
    return [handle.name for handle in handles]


def matmul(rows=12, columns=20, depth=7, relu=False):
    """The block c, over i, j and k; with `relu`, an epilogue d."""
    a = kiln.placeholder((rows, depth), name="a")
    b = kiln.placeholder((depth, columns), name="b")
    k = kiln.reduce_axis(depth, name="k")
    c = kiln.compute((rows, columns), lambda i, j: kiln.sum(a[i, k] * b[k, j], axis=k), name="c")
    if not relu:
        return Program([a, b], [c], np.matmul)
    d = kiln.compute(c.shape, lambda y, x: kiln.maximum(c[y, x], 0), name="d")
    return Program([a, b], [d], lambda a, b: np.maximum(a @ b, 0))


def chain(rows=6, columns=10):
    """Two maps: b over i and j, then c over y and x."""
    a = kiln.placeholder((rows, columns), name="a")
    b = kiln.compute(a.shape, lambda i, j: a[i, j] * 2, name="b")
    c = kiln.compute(a.shape, lambda y, x: b[y, x] + 1, name="c")
    return Program([a], [c], lambda a: a * 2 + 1)


def stencil(rows=8, columns=5):
    """A map b over i and j, and c over y and x, which adds up three rows of it."""
    a = kiln.placeholder((rows + 2, columns), name="a")
    b = kiln.compute(a.shape, lambda i, j: a[i, j] * 2, name="b")
    c = kiln.compute((rows, columns), lambda y, x: b[y, x] + b[y + 1, x] + b[y + 2, x], name="c")
    return Program([a], [c], lambda a: 2 * (a[:-2] + a[1:-1] + a[2:]))


def fork(rows=6, columns=10):
    """A map b over i and j, and two outputs that read it: c over y and x, and d over v and w."""
    a = kiln.placeholder((rows, columns), name="a")
    b = kiln.compute(a.shape, lambda i, j: a[i, j] * 2, name="b")
    c = kiln.compute(a.shape, lambda y, x: b[y, x] + 1, name="c")
    d = kiln.compute(a.shape, lambda v, w: b[v, w] - a[v, w], name="d")
    return Program([a], [c, d], lambda a: (a * 2 + 1, a))


def row_sums(rows=5, columns=24):
    """The block total, over i and k."""
    a = kiln.placeholder((rows, columns), name="a")
    k = kiln.reduce_axis(columns, name="k")
    total = kiln.compute((rows,), lambda i: kiln.sum(a[i, k], axis=k), name="total")
    return Program([a], [total], lambda a: a.sum(axis=1))


def row_argmax(rows=5, columns=24):
    """A tuple reduction, best, over i and k."""
    a = kiln.placeholder((rows, columns), name="a")
    k = kiln.reduce_axis(columns, name="k")
    best = kiln.compute((rows,), lambda i: kiln.argmax(a[i, k], axis=k), name="best")
    return Program([a], best, lambda a: (a.argmax(axis=1), a.max(axis=1)))


def padded_window(length=14):
    """The block padded, over p, and a sum of three neighbours, window, over i and k."""
    a = kiln.placeholder((length,), name="a")
    padded = kiln.compute(
        (length + 2,), lambda p: kiln.if_then_else((p >= 1) & (p <= length), a[p - 1], 0), name="padded"
    )
    k = kiln.reduce_axis(3, name="k")
    window = kiln.compute((length,), lambda i: kiln.sum(padded[i + k], axis=k), name="window")
    return Program([a], [window], lambda a: np.convolve(a, np.ones(3, "float32"), "same"))
