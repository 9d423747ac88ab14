"""Random nests of branches, loops and sizes from data, which try the lifetimes in the memory plan."""

import itertools
import random

import numpy as np
import pytest
from text_models import check_text, floats

MATRIX = "float[?, 4]"
CONSTANTS = """float zero = {0}, int64[1] rows = {0}, int64[1] columns = {1}, int64[2] flat = {-1, 4},
    float[4, 4] w = {1, 0, -1, 0, 0.5, 1, 0, 0, 0, -1, 0.5, 1, 1, 0, 0, -0.5}"""


class Writer:
    """Every value is a matrix of four columns and one row or more."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = (f"v{number}" for number in itertools.count())

    def block(self, visible, depth):
        """The text of some nodes, and the values that can be read after them."""
        lines, visible = [], list(visible)
        kinds = [self.unary, self.shift, self.join, self.select]
        if depth > 0:
            kinds += [self.branch, self.loop] * 2
        for _ in range(self.rng.randint(2, 4)):
            results = self.rng.choice(kinds)(self.emitter(lines), visible, depth)
            visible += results
        return lines, visible

    def emitter(self, lines):
        def emit(call, count=1):
            names = [next(self.names) for _ in range(count)]
            lines.append(f"{', '.join(names)} = {call}")
            return names[0] if count == 1 else names

        return emit

    def pick(self, visible):
        return self.rng.choice(visible + visible[-2:] * 2)

    def unary(self, emit, visible, _):
        return [emit(self.rng.choice(["Tanh({})", "Neg({})", "MatMul({}, w)"]).format(self.pick(visible)))]

    def shift(self, emit, visible, _):
        return [emit(f"Sub({self.pick(visible)}, {emit(f'ReduceMax({self.pick(visible)}, rows)')})")]

    def join(self, emit, visible, _):
        return [emit(f"Concat<axis = 0>({self.pick(visible)}, {self.rng.choice(['x', 'y'])})")]

    def select(self, emit, visible, _):
        x = self.pick(visible)
        mask = emit(f"Greater({emit(f'ReduceMin<keepdims = 0>({x}, columns)')}, {self.threshold(emit)})")
        return [emit(f"Concat<axis = 0>({emit(f'Compress<axis = 0>({x}, {mask})')}, y)")]

    def threshold(self, emit):
        return emit(f"Constant<value_float = {self.rng.uniform(-1, 0.5):.4f}>()")

    def condition(self, emit, visible):
        x = self.pick(visible)
        if self.rng.random() < 0.3:
            return emit(f"Greater({emit(f'Size({x})')}, {emit('Constant<value_int = 14>()')})")
        return emit(f"Greater({emit(f'ReduceMean<keepdims = 0>({x})')}, {self.threshold(emit)})")

    def body(self, inputs, visible, depth, finish):
        lines, inner = self.block(visible, depth - 1)
        outputs = finish(self.emitter(lines), inner)
        return f"{next(self.names)} ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"

    def results(self, emit, visible):
        return [f"{MATRIX} {emit(f'Identity({self.pick(visible)})')}" for _ in range(2)]

    def branch(self, emit, visible, depth):
        then, otherwise = (self.body([], visible, depth, self.results) for _ in range(2))
        return emit(
            f"If({self.condition(emit, visible)}) <then_branch = {then}, else_branch = {otherwise}>", 2
        )

    def loop(self, emit, visible, depth):
        step, going, *carried = (next(self.names) for _ in range(4))

        def finish(emit, inner):
            goes_on = self.condition(emit, inner) if self.rng.random() < 0.5 else emit(f"Identity({going})")
            row = emit(f"ReduceMax<keepdims = 0>({self.pick(inner)}, rows)")
            return [f"bool {goes_on}", *self.results(emit, inner), f"float[4] {row}"]

        inputs = [f"int64 {step}", f"bool {going}", *(f"{MATRIX} {name}" for name in carried)]
        body = self.body(inputs, visible + carried, depth, finish)
        return emit(f"Loop(trips, yes, {self.pick(visible)}, {self.pick(visible)}) <body = {body}>", 3)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 30))])
def test_random_nest(seed):
    lines, values = Writer(seed).block(["x", "y"], depth=2)
    outputs = ", ".join(f"{MATRIX} {name}" for name in values[-2:])
    text = f"""g (float[n, 4] x, float[2, 4] y, int64 trips, bool yes) => ({outputs}) <{CONSTANTS}> {{
        {" ".join(lines)}
    }}"""
    runs = [(floats(n, 4, seed=seed), floats(2, 4), trips, np.True_) for n, trips in [(3, 2), (1, 1), (7, 3)]]
    check_text(text, *runs, threads=1)
