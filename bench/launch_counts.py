"""Counts what the threads of a GPU launch read and multiply, from its lowered IR.

Only indices decide that, so nothing is carried from step to step: each loop is one more axis of a NumPy
array, to the left of the others, and the last axis is a vector's lanes.
"""

import ast
import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

TEXEL = 4
# A line of the texture cache is taken to hold so many neighbours in a row.
TEXELS_IN_LINE = 4
WAVE = 64
OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: lambda a, b: (a - np.fmod(a, b)) // b,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.bitwise_and,
    ast.Or: np.bitwise_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
FUNCTIONS = {
    "int32": np.int32,
    "int64": np.int64,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "neg": np.negative,
    "fma": lambda a, b, c: a * b + c,
    "select": np.where,
    "ramp": lambda base, stride, lanes: base + stride * np.arange(lanes.item()),
}


@dataclass
class Counts:
    threads: int
    group: int
    # A read takes up to four adjacent elements of a buffer, or one texel.
    buffer_reads: int
    image_reads: int
    multiply_adds: int
    # Those of the busiest thread.
    longest_thread: int
    accumulators: int
    # In a group from the middle of the grid: how often a wave reads an image, and the lines that it touches.
    wave_reads: int
    lines: int

    @property
    def lanes(self) -> int:
        """A group takes whole waves, however few threads it has."""
        return self.threads // self.group * math.ceil(self.group / WAVE) * WAVE


@dataclass
class Data:
    """A value that is no index. Only its width is known."""

    lanes: int


Value = np.ndarray | Data


@dataclass
class Place:
    """The loops around a statement, innermost first, and at which of their points it runs."""

    extents: tuple[int, ...]
    thread_axes: int
    runs: np.ndarray
    # The same, less the conditions that differ between lanes.
    reached: np.ndarray
    names: dict[str, Value]

    def where(self, condition: Value) -> "Place":
        if isinstance(condition, Data):
            raise ValueError("cannot count under a condition that depends on data")
        runs = self.runs & condition
        return replace(self, runs=runs, reached=runs if lanes_of(runs) == 1 else self.reached)

    def times(self, lanes: int) -> np.ndarray:
        """For each thread, how often it gets here, with every lane that runs counted."""
        serial = range(len(self.extents) - self.thread_axes)
        return np.broadcast_to(self.runs, (*self.extents, lanes)).sum(axis=(*serial, -1))


def lanes_of(*values: Value) -> int:
    return max((value.lanes if isinstance(value, Data) else value.shape[-1] for value in values), default=1)


def is_adjacent(index: Value) -> bool:
    return lanes_of(index) == 1 or (not isinstance(index, Data) and (np.diff(index) == 1).all())


class Counter:
    def __init__(self, header: str) -> None:
        parameters = re.findall(r"(\w+): \w+\[[^]]*\]( texture)?", header)
        self.is_image = {name: bool(scope) for name, scope in parameters}
        self.sizes: dict[str, int] = {}
        self.sums: set[str] = set()
        self.threads = self.buffer_reads = self.image_reads = self.wave_reads = self.lines = 0
        self.group = 1
        # For each thread: in the whole launch, and in the statement at hand.
        self.multiply_adds: np.ndarray | int = 0
        self.products: np.ndarray | int = 0

    def count(self, lines: Iterator[str]) -> Counts:
        self.body(lines, Place((), 0, np.array([True]), np.array([True]), {"inf": Data(1), "nan": Data(1)}))
        return Counts(
            self.threads,
            self.group,
            self.buffer_reads,
            self.image_reads,
            int(np.sum(self.multiply_adds)),
            int(np.max(self.multiply_adds)),
            sum(self.sizes.get(name, 0) for name in self.sums),
            self.wave_reads,
            self.lines,
        )

    def body(self, lines: Iterator[str], outer: Place) -> str:
        """Goes up to a closing brace, and returns what follows it on its line."""
        place = replace(outer, names=dict(outer.names))
        while not (line := next(lines)).startswith("}"):
            if match := re.fullmatch(r"let (\w+)(?:: \w+)? = (.*)", line):
                place.names[match[1]] = self.text(match[2], place)
            elif match := re.match(r"alloc (\w+): \w+\[(\d+)\]", line):
                self.sizes[match[1]] = int(match[2])
            elif match := re.fullmatch(r"(bound\S+ )?for (\w+) in range(.*?)(?: from (.*))? {", line):
                self.loop(lines, place, match[1] or "", match[2], match[3], match[4] or "0")
            elif line.startswith("if "):
                self.branch(lines, place, line)
            elif match := re.fullmatch(r"(\w+)\[.*\] = (.*?)(?: when (.*))?", line):
                self.store(match[1], match[2], place.where(self.text(match[3], place)) if match[3] else place)
            elif line != "evaluate barrier()":
                raise ValueError(f"cannot count '{line}'")
        return line.removeprefix("}").strip()

    def store(self, buffer: str, value: str, place: Place) -> None:
        """Its products are multiply-adds if it adds them to what the buffer holds."""
        self.products = 0
        self.text(value, place)
        if np.any(self.products) and re.search(rf"(^|, ){buffer}\[", value):
            self.multiply_adds = self.multiply_adds + self.products
            self.sums.add(buffer)

    def loop(self, lines: Iterator[str], at: Place, binding: str, name: str, count: str, start: str) -> None:
        trips = self.text(count, at)
        steps = np.arange(trips.max()).reshape(-1, *[1] * (len(at.extents) + 1))
        names = at.names | {name: steps + self.text(start, at)}
        runs = at.runs & (steps < trips)
        inner = Place((len(steps), *at.extents), at.thread_axes + bool(binding), runs, runs, names)
        if binding:
            self.threads = math.prod(inner.extents)
        if "threadIdx" in binding:
            self.group *= len(steps)
        self.body(lines, inner)

    def branch(self, lines: Iterator[str], place: Place, line: str) -> None:
        while match := re.fullmatch(r"(?:else )?if (.*) {", line):
            # Tiles are taken to be safe, as nearly all are.
            condition = np.array([False]) if "winograd_unsafe[" in match[1] else self.text(match[1], place)
            line = self.body(lines, place.where(condition))
            place = place.where(~condition)
        if line == "else {":
            self.body(lines, place)

    def text(self, expression: str, place: Place) -> Value:
        return self.value(ast.parse(expression, mode="eval").body, place)

    def value(self, node: ast.expr, place: Place) -> Value:
        def apply(function: object, *operands: ast.expr) -> Value:
            result = combine(function, [self.value(operand, place) for operand in operands])
            if isinstance(result, Data) and function in (np.multiply, FUNCTIONS["fma"]):
                self.products = self.products + place.times(result.lanes)
            return result

        match node:
            case ast.Constant(number):
                return np.array([number]) if isinstance(number, int) else Data(1)
            case ast.Name(name):
                return place.names[name]
            case ast.Subscript(ast.Name(buffer), indices):
                parts = indices.elts if isinstance(indices, ast.Tuple) else [indices]
                return self.read(buffer, [self.value(part, place) for part in parts], place)
            case ast.UnaryOp(op, operand):
                return apply(OPERATORS[type(op)], operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return apply(OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, operands):
                return apply(lambda *values: functools.reduce(OPERATORS[type(op)], values), *operands)
            case ast.Call(ast.Name("if_then_else"), [test, then, otherwise]):
                condition = self.value(test, place)
                chosen = self.value(then, place.where(condition))
                return combine(np.where, [condition, chosen, self.value(otherwise, place.where(~condition))])
            case ast.Call(ast.Name("broadcast"), [operand, ast.Constant(lanes)]):
                scalar = self.value(operand, place)
                return Data(lanes) if isinstance(scalar, Data) else np.repeat(scalar, lanes, axis=-1)
            case ast.Call(ast.Name(name), operands):
                return apply(FUNCTIONS.get(name), *operands)
        raise ValueError(f"cannot count '{ast.unparse(node)}'")

    def read(self, buffer: str, indices: list[Value], place: Place) -> Data:
        lanes = lanes_of(*indices)
        if buffer not in self.is_image:
            return Data(lanes)
        is_whole = lanes_of(*indices[:-1]) == 1 and is_adjacent(indices[-1])
        if self.is_image[buffer]:
            # A texel can be read anywhere, so once, whichever of its lanes are wanted.
            times = replace(place, runs=place.reached).times(1) if is_whole else place.times(lanes)
            self.image_reads += int(times.sum())
            if is_whole:
                self.count_lines(*indices[:2], place)
        else:
            is_vector = is_whole and lanes_of(place.runs) == 1
            self.buffer_reads += int(place.times(math.ceil(lanes / TEXEL) if is_vector else lanes).sum())
        return Data(lanes)

    def count_lines(self, y: Value, x: Value, place: Place) -> None:
        if isinstance(y, Data) or isinstance(x, Data) or self.group % WAVE:
            return

        def by_wave(values: np.ndarray) -> np.ndarray:
            """The last axes are the threads along x, any along y, the groups, and the lanes."""
            of_group = np.broadcast_to(values, (*place.extents, 1))[..., place.extents[-1] // 2, 0]
            return (
                (of_group.swapaxes(-1, -2) if place.thread_axes > 2 else of_group)
                .reshape(-1, WAVE)
                .astype(int)
            )

        unread = -(1 << 62)
        lines = np.sort(
            np.where(by_wave(place.reached), (by_wave(y) << 32) + by_wave(x) // TEXELS_IN_LINE, unread)
        )
        self.wave_reads += int((lines[:, -1] != unread).sum())
        self.lines += int((np.diff(lines, prepend=unread) != 0).sum())


def combine(function: object, operands: list[Value]) -> Value:
    if callable(function) and not any(isinstance(operand, Data) for operand in operands):
        return function(*operands)
    return Data(lanes_of(*operands))


def count_launches(lowered: str) -> dict[str, Counts]:
    """By kernel, for the text of `--emit lowered`. Its shapes must be fixed."""
    plain = re.sub(r"`[^`]*`", lambda quoted: "_" + quoted[0].encode().hex(), lowered)
    lines = (line.strip() for line in plain.splitlines() if line)
    return {re.match(r"func (\w+)", header)[1]: Counter(header).count(lines) for header in lines}
