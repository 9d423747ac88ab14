"""Takes a naive float32 matrix product to about the speed of NumPy's, on one thread, a step at a time.

Each step adds to the same schedule. It is then compiled, checked against NumPy, and timed in turns with
NumPy, so that both meet the same machine.
"""

import argparse
import os
import time
import timeit

# BLAS reads these when NumPy loads it.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")

import numpy as np

import kiln


def define(size):
    a = kiln.placeholder((size, size), "float32", name="a")
    b = kiln.placeholder((size, size), "float32", name="b")
    k = kiln.reduce_axis(size, name="k")
    c = kiln.compute((size, size), lambda i, j: kiln.sum(a[i, k] * b[k, j], axis=k), name="c")
    return a, b, c


def steps(s, a, b, target):
    """Improves the schedule `s`, and yields a title after each step."""
    i, j, k = s.get_loops("c")

    # A schedule with no step is left to the built-in rules. This step changes nothing, and keeps them out.
    s.reorder(i, j, k)
    yield "naive"

    # The naive loop walks down a column of b, and uses one float of each cache line. A tile of c shares
    # each element of b among its rows, and each element of a among its columns. It is sized to take three
    # quarters of the vector registers. Peeling keeps bounds tests out of all tiles but the last.
    lanes = target.vector_bytes // a.dtype.itemsize
    tile_rows, tile_vectors = 6, target.vector_registers // 8
    tile, row = s.split(i, [None, tile_rows], tail="peel")
    panel, column = s.split(j, [None, tile_vectors * lanes], tail="peel")
    vector, lane = s.split(column, [None, lanes])
    s.reorder(panel, tile, k, row, vector, lane)
    yield "tile"

    s.vectorize(lane)
    yield "vectorize"

    # Each multiply-add still loads and stores c. Sum into a local tile instead, and copy that out when it
    # is finished. Unrolling makes every index of the tile a constant, so that it can live in registers.
    store = s.cache_write("c")
    s.reverse_compute_at(store, tile)
    *_, store_row, store_vector, store_lane = s.get_loops(store)
    for loop in (row, vector, store_row, store_vector):
        s.unroll(loop)
    s.vectorize(store_lane)
    yield "accumulate in registers"

    # Every tile of a panel reads the same columns of b, whose rows lie far apart and evict one another.
    # Copy them, once for each panel, into a dense buffer that stays in the second-level cache.
    pack = s.reindex("c", b)
    s.compute_at(pack, panel)
    s.vectorize(s.get_loops(pack)[-1])
    yield "pack b"

    # Fetch the next tile's rows of a while this one is summed. The smaller the tile, the more that helps.
    s.prefetch(tile, a, distance=1, spread_to=k)
    yield "prefetch a"


def race(first, second, seconds):
    """The best time of each of two functions, which take turns for about `seconds`."""
    rounds = []
    deadline = time.perf_counter() + seconds
    while not rounds or time.perf_counter() < deadline:
        rounds.append([timeit.timeit(function, number=1) for function in (first, second)])
    return np.min(rounds, axis=0)


def report(title, s, feeds, seconds):
    model = kiln.build(s, threads=1)
    a, b = feeds["a"], feeds["b"]
    np.testing.assert_allclose(model.run(feeds)["c"], a @ b, rtol=1e-4, err_msg=title)
    kiln_speed, numpy_speed = 2e-9 * len(a) ** 3 / race(lambda: model.run(feeds), lambda: a @ b, seconds)
    print(f"{title:<26}{kiln_speed:>8.1f}{numpy_speed:>8.1f}{kiln_speed / numpy_speed:>8.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="the side of each matrix")
    parser.add_argument("--seconds", type=float, default=1, help="how long to time each step")
    parser.add_argument("--show", action="store_true", help="print the final program and its trace")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    feeds = {name: rng.random((options.size, options.size), "float32") for name in "ab"}
    a, b, c = define(options.size)
    s = kiln.Schedule([a, b], [c])
    print(f"{'GFLOP/s':<26}{'Kiln':>8}{'NumPy':>8}{'ratio':>8}")
    for title in steps(s, a, b, kiln.describe_target()):
        report(title, s, feeds, options.seconds)
    report("(the built-in rule)", kiln.Schedule([a, b], [c]), feeds, options.seconds)
    if options.show:
        print(f"\n{s}\n{s.trace}", end="")


if __name__ == "__main__":
    main()
