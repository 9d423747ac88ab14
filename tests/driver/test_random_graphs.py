"""Random graphs give what ONNX Runtime gives, and on hostile data what float64 gives, element by element.

KILN_FUZZ_SEED sets the first seed, KILN_FUZZ_CASES the number of graphs, and KILN_FUZZ_TARGET the target,
which is otherwise drawn from the CPUs that this machine can stand in for.
"""

import os

import numpy as np
import onnx
import pytest
from cpus import runnable_targets
from graphs import assert_close, onnx_runtime
from hostile_graph import HostileGraph
from random_graph import RandomGraph
from random_indexing import INDEXING_LAYERS
from random_joins import JOINING_LAYERS
from random_layers import LAYERS

import kiln

FIRST_SEED = int(os.environ.get("KILN_FUZZ_SEED", 0))
QUICK_SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("KILN_FUZZ_CASES", 60)))
SLOW_SEEDS = range(QUICK_SEEDS.stop, QUICK_SEEDS.stop + 600)


def draw_target(g):
    """Small caches make small graphs take the paths of large ones."""
    target = g.choice(runnable_targets())
    caches = g.choice(["", "", "l1=1024,l2=1024", "l1=1024,l2=16384"])
    return f"{target}{',' if ':' in target else ':'}{caches}" if caches else target


def check_graph(seed):
    compare(RandomGraph(seed, LAYERS | INDEXING_LAYERS))


def check_joined_graph(seed):
    compare(RandomGraph(seed, JOINING_LAYERS, kept=0.3))


def compare(g):
    model, target = g.graph.model, os.environ.get("KILN_FUZZ_TARGET") or draw_target(g)
    print(target, g.sizes, onnx.printer.to_text(model.graph)[-3000:])
    compiled, reference = kiln.compile(model, target=target), onnx_runtime(model)
    precision = 3e-2 if any(value.dtype == np.float16 for value in g.values) else 1e-4
    for size in g.sizes:
        feeds = g.graph.feeds(**size)
        for got, want in zip(compiled.run(feeds).values(), reference(feeds), strict=True):
            # Sums cancel, so an error is measured against the largest element.
            scale = float(np.abs(want).max(initial=1))
            assert_close([got], [want], (0, precision * scale), f"the graph at {size}")


def check_hostile_graph(seed):
    g = HostileGraph(seed)
    model, target = g.graph.model, os.environ.get("KILN_FUZZ_TARGET") or draw_target(g)
    print(target, [node.op_type for node in model.graph.node], g.result.shape)
    (got,) = kiln.compile(model, target=target).run(g.graph.feeds()).values()
    assert got.shape == g.result.shape
    with np.errstate(invalid="ignore"):
        wrong = g.result.wrong_elements(got)
    assert not wrong.any(), (
        wrong.sum(),
        got[wrong][:4],
        g.result.exact[wrong][:4],
        g.result.bound[wrong][:4],
    )


@pytest.mark.parametrize("check", [check_graph, check_joined_graph, check_hostile_graph])
@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_random_graph(check, seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("check", [check_graph, check_joined_graph, check_hostile_graph])
@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_more_random_graphs(check, seed):
    check(seed)
