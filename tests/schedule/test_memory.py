"""The primitives that add a copy, or change how a buffer is stored or fetched."""

import numpy as np
import pytest
from programs import chain, extents, matmul, names, padded_window, raises, refused, row_argmax, stencil

import kiln


@pytest.mark.parametrize("scope", ["global", "shared", "local"])
def test_cache_read(scope):
    program = matmul()
    s = program.schedule
    copy = s.cache_read("c", program.inputs[1], scope)
    assert names(s.describe("c").reads) == ["a", f"b_{scope}"]
    s.compute_at(copy, s.get_loop("j"))
    assert extents(s, copy) == [12, 20, 7, 1]
    program.check()


def test_a_read_can_be_given_by_its_index():
    s = matmul().schedule
    assert s.cache_read("c", 1).name == "b_local"
    assert s.reindex("c", 0).name == "a_reindex"
    for index in (-1, 2):
        with refused(s, f"there is no read {index}", "[a_reindex, b_local]"):
            s.cache_read("c", index)


def test_cache_read_refusals():
    program = chain()
    s = program.schedule
    with refused(s, "cannot cache a read of block 'c': it does not read 'a'", "describe"):
        s.cache_read("c", program.inputs[0])
    with refused(s, "the tensor 'other' is not in the schedule", "describe"):
        s.cache_read("c", kiln.placeholder((3,), name="other"))
    with raises("'texture' is not a memory scope; choose from global, shared, local"):
        s.cache_read("c", 0, "texture")
    s.compute_at("b", s.get_loop("y"))
    with refused(s, "cannot cache a read of block 'c': 'b' is computed inside its loops", "before placing"):
        s.cache_read("c", 0)


def test_cache_write_accumulates_a_tile_in_registers(target):
    program = matmul(rows=13)
    s = program.schedule
    i, j, k = s.get_loops("c")
    io, ii = s.split(i, [None, 4])
    jo, ji = s.split(j, [None, 8])
    s.reorder(io, jo, k, ii, ji)
    store = s.cache_write("c")
    s.reverse_compute_at(store, jo)
    s.unroll(ii)
    s.vectorize(ji)
    assert (names(s.describe("c").writes), s.describe(store).writes) == (["c_local"], program.outputs)
    assert extents(s, store) == [4, 3, 4, 8]
    program.check(target=target)


def test_cache_write_copies_each_part_of_a_tuple():
    program = row_argmax()
    s = program.schedule
    s.cache_write("best")
    assert len(s.get_consumers("best")) == 2
    program.check()


def test_cache_write_comes_before_placement():
    s = chain().schedule
    s.compute_at("b", s.get_loop("y"))
    with refused(
        s,
        "cannot cache the writes of block 'b': it shares loops with its consumer, block 'c'",
        "before placing",
    ):
        s.cache_write("b")


def test_reindex_follows_the_order_of_the_loops():
    program = matmul()
    s = program.schedule
    copy = s.reindex("c", program.inputs[1])
    assert s.describe(copy).writes[0].shape == (20, 7)
    program.check()


def test_reindex_unfolds_a_window():
    program = padded_window()
    s = program.schedule
    assert s.describe(s.reindex("window", 0)).writes[0].shape == (14, 3)
    program.check()


def test_reindex_takes_the_read_that_moves_fastest():
    a = kiln.placeholder((5, 3), name="a")
    k = kiln.reduce_axis(3)
    gram = kiln.compute((5, 5), lambda i, j: kiln.sum(a[i, k] * a[j, k], axis=k), name="gram")
    s = kiln.Schedule([a], [gram])
    s.reindex("gram", a)
    assert "a[vi, vk] * a_reindex[vj, vk]" in str(s)
    x = np.arange(15, dtype="float32").reshape(5, 3)
    np.testing.assert_array_equal(kiln.build(s).run({"a": x})["gram"], x @ x.T)


def test_reindex_takes_an_unguarded_read():
    s = padded_window().schedule
    with refused(s, "cannot reindex a read of block 'padded': it reads 'a' under a condition", "padding"):
        s.reindex("padded", 0)


def test_set_scope():
    program = chain()
    s = program.schedule
    s.set_scope("b", "shared")
    assert "alloc b: float32[6, 10] shared" in str(s)
    program.check()


def test_storage_align_pads_the_rows():
    program = chain()
    s = program.schedule
    s.storage_align("b", axis=0, factor=16, offset=1)
    assert "align(0, 16, 1)" in str(s)
    assert "* 17" in kiln.emit(s, "lowered")
    program.check()


def test_storage_align_refusals():
    s = chain().schedule
    with refused(s, "cannot align the storage of block 'b': only an axis before the last", "outer axes"):
        s.storage_align("b", 1, 16, 0)
    with refused(s, "cannot align the storage of block 'b': no stride is 16 modulo 16", "an offset below"):
        s.storage_align("b", 0, 16, 16)


@pytest.mark.parametrize(
    ("step", "arguments"),
    [
        ("set_scope", ["local"]),
        ("storage_align", [0, 16, 0]),
        ("double_buffer", []),
        ("pipeline", [3]),
        ("rolling_buffer", []),
        ("transform_layout", [lambda i, j: (j, i)]),
    ],
)
def test_the_storage_of_an_output_is_the_caller_s(step, arguments):
    s = chain().schedule
    with refused(s, "block 'c': 'c' is an output of the program", "cache_write"):
        getattr(s, step)("c", *arguments)


@pytest.mark.parametrize(
    ("step", "mark", "rows"), [("double_buffer", " double\n", 1), ("rolling_buffer", " rolling\n", 3)]
)
def test_buffering(step, mark, rows):
    program = stencil()
    s = program.schedule
    tile, _ = s.split(s.get_loop("y"), [None, rows])
    s.compute_at("b", tile)
    plain = kiln.emit(s, "lowered")
    getattr(s, step)("b")
    assert mark in str(s)
    assert kiln.emit(s, "lowered") != plain
    program.check()


@pytest.mark.parametrize("step", ["double_buffer", "rolling_buffer"])
def test_buffering_needs_a_serial_loop(step):
    s = stencil().schedule
    y = s.get_loop("y")
    with refused(
        s, "block 'b': 'b' does not live directly in a serial loop", "compute its block at a serial loop"
    ):
        getattr(s, step)("b")
    s.compute_at("b", y)
    getattr(s, step)("b")
    with refused(
        s, "cannot parallelize loop 'y': 'b' does not live directly in a serial loop", "serial loop"
    ):
        s.parallel(y)


def test_only_a_sliding_window_rolls():
    s = chain().schedule
    s.compute_at("b", s.get_loop("y"))
    with refused(
        s, "cannot roll the buffer of block 'b': the part of 'b' in use is not a window that slides", ""
    ):
        s.rolling_buffer("b")


@pytest.mark.parametrize("spread", [False, True])
def test_prefetch(spread):
    program = matmul(depth=40)
    s = program.schedule
    i, j, _ = s.get_loops("c")
    s.prefetch(i, 0, distance=2, spread_to=j if spread else None)
    assert "prefetch(a[i + 2, " in str(s)
    assert (str(s).index("for j") < str(s).index("prefetch")) == spread
    assert "prefetch(" in kiln.emit(s, "lowered")
    program.check()


def test_prefetch_of_an_output():
    program = matmul()
    s = program.schedule
    s.prefetch(s.get_loop("i"), program.outputs[0])
    assert "prefetch(c[i + 1, " in str(s)
    program.check()


def test_prefetch_refusals():
    s = chain().schedule
    with refused(s, "it does not use elements of 'b', or it computes them for itself", "an input"):
        s.prefetch(s.get_loops("b")[0], s.describe("b").writes[0])
    s = matmul().schedule
    i, j, _ = s.get_loops("c")
    subject = "cannot prefetch in loop 'j' of block 'c'"
    with refused(s, f"{subject}: the distance -1 is out of range", "ahead"):
        s.prefetch(j, 0, -1)
    with refused(s, f"{subject}: loop 'i' of block 'c' is not inside it", "inside"):
        s.prefetch(j, 0, spread_to=i)


def test_a_pipeline_has_a_few_stages():
    s = stencil().schedule
    s.compute_at("b", s.get_loop("y"))
    for stages in (1, 9):
        with refused(s, f"no pipeline has {stages} stages", "2 to 8"):
            s.pipeline("b", stages)
    s.pipeline("b", 3)
    assert " pipelined(3)\n" in str(s)
    assert kiln._core.run_passes(str(s), []) == str(s)
