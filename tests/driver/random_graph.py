"""Seeded random ONNX graphs.

A graph grows one layer at a time, and ONNX Runtime runs each layer as it is proposed. That gives its shape,
and turns away those that are not valid or whose values are too wild to compare.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from graphs import Graph, Input, onnx_runtime
from onnxruntime.capi import onnxruntime_pybind11_state as ort

EXTENTS = (1, 1, 2, 3, 3, 4, 6, 7, 7, 8, 12, 16, 17, 17, 32, 48, 77)
RARE_TYPES = ["int8", "int16", "uint8", "uint16", "uint32", "uint64"]
MOST_ELEMENTS = 150_000
LARGEST_VALUE = 200
REFUSALS = (ort.Fail, ort.InvalidArgument, ort.InvalidGraph, ort.NotImplemented, ort.RuntimeException)


@dataclass(eq=False)
class Value:
    """A tensor of the graph, with its contents at each size of the symbolic dimensions."""

    node: object
    arrays: list

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """None stands for an extent that varies."""
        extents = zip(*(array.shape for array in self.arrays), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in extents]


class RandomGraph(random.Random):
    """`layers` maps each function `layer(graph, value)` to its weight. It proposes nodes, or returns None.

    `kept` is the share of the values that are outputs although a layer reads them.
    """

    def __init__(self, seed, layers, kept=0.1):
        super().__init__(seed)
        self.values = []
        self._constants = []
        self._unread = []
        is_symbolic = self.chance(0.35)
        self.sizes = self._draw_sizes() if is_symbolic else [{}]
        dtype = self.choice(["float32"] * 20 + ["float64", "float16", "int32", "int64"] * 2 + RARE_TYPES)
        shape = self._first_shape()
        if is_symbolic:
            shape[self.choice([0, self.randrange(len(shape))])] = "n"
            if self.chance(0.3):
                shape[self.randrange(len(shape))] = "m"
        self._try_adding([self.data(shape, dtype)])

        count = self.randint(2, 12)
        for layer in self.choices(list(layers), list(layers.values()), k=4 * count):
            operand = self.values[-1] if self.chance(0.8) else self.choice(self.values)
            nodes = layer(self, operand) if len(self.values) <= count else None
            if nodes is not None and self._try_adding(nodes if isinstance(nodes, list) else [nodes]):
                self._unread = [value for value in self._unread if value is not operand]
        outputs = [value for value in self.values if value in self._unread or self.chance(kept)]
        self.graph = Graph(*(value.node for value in outputs))

    def chance(self, probability):
        return self.random() < probability

    def extent(self):
        return 0 if self.chance(0.004) else self.choice(EXTENTS)

    def data(self, shape, dtype):
        """An input whose contents do not depend on what else is in the graph."""
        seed = self.getrandbits(32)
        return Input(tuple(shape), np.dtype(dtype), lambda _, extents: _draw(seed, extents, dtype))

    def constant(self, shape, dtype, scale=1):
        """Often one that the graph already has."""
        key = (list(shape), dtype, scale)
        earlier = [array for other, array in self._constants if other == key]
        if earlier and self.chance(0.5):
            return self.choice(earlier)
        array = _draw(self.getrandbits(32), shape, dtype)
        self._constants.append((key, np.asarray(array * scale, dtype) if array.dtype.kind == "f" else array))
        return self._constants[-1][1]

    def operand(self, shape, dtype, scale=1):
        """A constant or an input."""
        return self.constant(shape, dtype, scale) if self.chance(0.75) else self.data(shape, dtype)

    def _draw_sizes(self):
        """Only some graphs run empty, since that rules out the layers for which there is then no oracle."""
        values = [1, *self.sample([2, 5, 16, 19, 35], 2), *([0] if self.chance(0.4) else [])]
        return [{"n": n, "m": m} for n, m in zip(values, self.sample(values, len(values)), strict=True)]

    def _first_shape(self):
        if self.chance(0.45):
            sides = [self.choice([1, 3, 4, 7, 8, 12, 14, 17, 23]) for _ in range(2)]
            return [self.choice([1, 1, 2, 3]), self.extent(), *sides]
        while True:
            shape = [self.extent() for _ in range(self.choice([1, 2, 2, 3, 3, 3, 4, 5]))]
            if math.prod(shape) < MOST_ELEMENTS // 20:
                return shape

    def _try_adding(self, nodes):
        graph = Graph(*nodes)
        try:
            run = onnx_runtime(graph.model)
            runs = [run(graph.feeds(**size)) for size in self.sizes]
        except REFUSALS:
            return False
        added = [Value(node, list(arrays)) for node, *arrays in zip(nodes, *runs, strict=True)]
        if self.values and not all(_is_tame(array) for value in added for array in value.arrays):
            return False
        self.values += added
        self._unread += added
        return True


def _draw(seed, shape, dtype):
    rng = np.random.default_rng(seed)
    kind = np.dtype(dtype).kind
    values = rng.standard_normal(shape) if kind == "f" else rng.integers(-3 if kind == "i" else 0, 4, shape)
    return np.asarray(values, dtype)


def _is_tame(array):
    is_small = array.size <= MOST_ELEMENTS and array.ndim <= 6
    return is_small and bool(np.all(np.abs(array.astype(np.float64)) <= LARGEST_VALUE))
