"""Schedules for GPUs that are written by hand, and those that a GPU cannot run."""

import numpy as np
import pytest
from gpu_checks import CUDA, DESKTOP, on, opencl, run
from programs import Program, chain, matmul, raises, refused, row_argmax, row_sums, stencil

import kiln

BOTH = on(DESKTOP, CUDA)


def check(program, gpu, **sizes):
    """Holds the interpreter and the GPU to NumPy. Returns the launches."""
    model = kiln.build(program.schedule, target=gpu)
    feeds = program.feeds(**sizes)
    expected = program.reference(*feeds.values())
    for results in (program.schedule.interpret(feeds), run(model, feeds)):
        for output, wanted in zip(
            program.outputs, expected if isinstance(expected, tuple) else [expected], strict=True
        ):
            np.testing.assert_array_equal(results[output.name], wanted, strict=True)
    return model.launches


def source(program, gpu):
    return kiln.emit(program.schedule, "source", target=gpu)


def bind(s, loops, *axes):
    for loop, axis in zip(loops, axes, strict=True):
        s.bind(loop, axis)


def bind_to_grid(s, block, threads):
    bind(s, s.split(s.fuse(*s.get_loops(block)), [None, threads]), "blockIdx.x", "threadIdx.x")


@BOTH
def test_every_axis_can_be_bound(gpu):
    a = kiln.placeholder((5, 7, 9), name="a")
    program = Program(
        [a], [kiln.compute(a.shape, lambda i, j, k: a[i, 6 - j, k] + 1, name="b")], lambda a: a[:, ::-1] + 1
    )
    s = program.schedule
    for loop, axis, threads in zip(s.get_loops("b"), "zyx", (2, 3, 4), strict=True):
        bind(s, s.split(loop, [None, threads]), f"blockIdx.{axis}", f"threadIdx.{axis}")
    (launch,) = check(program, gpu)
    assert (launch.grid, launch.group, launch.rules) == ([3, 3, 3], [4, 3, 2], ["manual"])


@on(DESKTOP, slow=(CUDA,))
def test_each_nest_is_a_launch_and_the_grid_may_be_symbolic(gpu):
    program = chain(kiln.dim("n"), 10)
    bind_to_grid(program.schedule, "b", 8)
    bind_to_grid(program.schedule, "c", 32)
    for n in (0, 7):
        assert [(x.grid, x.group[0]) for x in check(program, gpu, n=n)] == [(None, 8), (None, 32)]


@on(DESKTOP, slow=(CUDA,))
def test_virtual_threads_are_no_threads(gpu):
    program = matmul(5, 23, 7, relu=True)
    s = program.schedule
    i, j, _ = s.get_loops("c")
    groups, virtual, threads = s.split(j, [None, 3, 4])
    s.reverse_compute_at("d", threads)
    s.set_scope("c", "local")
    bind(s, [i, groups, virtual, threads], "blockIdx.y", "blockIdx.x", "vthread.x", "threadIdx.x")
    (launch,) = check(program, gpu)
    assert (launch.grid, launch.group) == ([2, 5, 1], [4, 1, 1])
    assert source(program, gpu).count("for (") == 1


def tiled_matmul(stages=1):
    """Threads stand innermost for each stage. The sums outlive those loops, and stay in registers."""
    program = matmul(13, 19, 11, relu=True)
    s = program.schedule
    i, j, k = s.get_loops("c")
    (rows, y), (columns, x), (steps, step) = (
        s.split(i, [None, 4]),
        s.split(j, [None, 8]),
        s.split(k, [None, 4]),
    )
    s.reorder(rows, columns, steps, y, x, step)
    s.set_scope("c", "local")
    s.reverse_compute_at("d", columns)
    copies = [s.cache_read("c", tensor, "shared") for tensor in program.inputs]
    for copy in copies:
        s.compute_at(copy, steps)
    for loops in ([y, x], *(s.get_loops(block)[-2:] for block in [*copies, "d"])):
        bind(s, loops, "threadIdx.y", "threadIdx.x")
    bind(s, [rows, columns], "blockIdx.y", "blockIdx.x")
    for copy in copies if stages > 1 else []:
        s.pipeline(copy, stages)
    return program


@BOTH
@pytest.mark.parametrize(("stages", "barriers"), [(1, 2), (2, 1), (3, 1)])
def test_threads_fill_a_shared_cache_together(gpu, stages, barriers):
    program = tiled_matmul(stages)
    (launch,) = check(program, gpu)
    assert (launch.group, launch.shared_bytes) == ([8, 4, 1], (4 * 4 + 4 * 8) * 4 * stages)
    assert kiln.emit(program.schedule, "lowered", target=gpu).count("barrier()") == barriers


def shared_stencil(scope):
    """Ten threads write what eight then read, three rows each."""
    program = stencil(13, 3)
    s = program.schedule
    groups, threads = s.split(s.get_loop("y"), [None, 8])
    s.compute_at("b", groups)
    s.set_scope("b", scope)
    bind(s, [groups, threads, s.get_loops("b")[1]], "blockIdx.x", "threadIdx.x", "threadIdx.x")
    return program


@on(DESKTOP, slow=(CUDA,))
@pytest.mark.parametrize("scope", ["shared", "global"])
def test_stages_may_have_different_numbers_of_threads(gpu, scope):
    (launch,) = check(shared_stencil(scope), gpu)
    assert (launch.group, launch.shared_bytes) == ([10, 1, 1], 8 * 16)


def test_a_buffer_too_large_for_shared_memory_goes_to_global_memory():
    program = stencil(6, 1400)
    s = program.schedule
    groups, threads = s.split(s.get_loop("y"), [None, 4])
    s.compute_at("b", groups)
    bind(s, [groups, threads, s.get_loops("b")[1]], "blockIdx.x", "threadIdx.x", "threadIdx.x")
    assert [launch.shared_bytes for launch in check(program, DESKTOP)] == [0]


@on(DESKTOP, CUDA)
@pytest.mark.parametrize(("threads", "factored"), [(7, False), (32, True), (64, False)])
def test_a_reduction_across_threads(gpu, threads, factored):
    program = row_sums(3, 77)
    s = program.schedule
    i, k = s.get_loops("total")
    turns, members = s.split(k, [None, threads])
    s.reorder(members, turns)
    if factored:
        s.rfactor(members)
        s.bind(s.get_loops("total")[-1], "threadIdx.x")
    bind(s, [i, members], "blockIdx.x", "threadIdx.x")
    check(program, gpu)
    assert ("__shfl_sync" in source(program, gpu)) == (gpu == CUDA and threads % 32 == 0)


@on(DESKTOP, slow=(CUDA,))
@pytest.mark.parametrize("make", [row_sums, row_argmax])
@pytest.mark.parametrize("axes", ["xy", "yx"])
def test_a_reduction_across_threads_in_each_of_several_steps(gpu, make, axes):
    """The last group has idle rows, and the last step idle threads."""
    program = make(5, 37)
    s = program.schedule
    groups, rows = s.split(s.get_loop("i"), [None, 4])
    _, members = s.split(s.get_loop("k"), [None, 8])
    bind(s, [groups, members, rows], "blockIdx.x", *(f"threadIdx.{axis}" for axis in axes))
    check(program, gpu)


@on(DESKTOP, slow=(CUDA,))
def test_a_reduction_across_two_axes_of_threads(gpu):
    program = row_sums(2, 100)
    s = program.schedule
    i, k = s.get_loops("total")
    y, x, _ = s.split(k, [3, 32, None])
    bind(s, [i, y, x], "blockIdx.x", "threadIdx.y", "threadIdx.x")
    check(program, gpu)


@on(DESKTOP, slow=(CUDA,))
def test_a_convolution_is_a_matmul_once_its_iterators_are_grouped(gpu):
    x, w = kiln.placeholder((1, 3, 4, 5), name="x"), kiln.placeholder((5, 3, 2, 2), name="w")
    y = kiln.ops.conv(x, w)

    def reference(x, w):
        return np.einsum("nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3)), w)

    program = Program([x, w], [y], reference)
    s = program.schedule
    (block,) = (block for block in s.get_blocks() if s.describe(block).pattern == "contraction")
    info = s.describe(block)
    s.group_einsum(block, [int(n == 5) for n in info.spatial_extents] + [2] * len(info.reduction_extents))
    rows, columns, _ = s.get_loops(block)
    bind(s, [rows, columns], "blockIdx.x", "threadIdx.x")
    for copy in s.get_blocks():
        if copy != block:
            bind_to_grid(s, copy, 16)
    assert ([12, 1, 1], [5, 1, 1]) in [(launch.grid, launch.group) for launch in check(program, gpu)]


def test_steps_that_would_race_are_refused():
    s = row_sums().schedule
    i, k = s.get_loops("total")
    for axis in ("blockIdx.x", "vthread.x"):
        with refused(s, "cannot bind loop 'k' of block 'total': it carries a sum", "rfactor"):
            s.bind(k, axis)
    s.bind(i, "threadIdx.x")
    with refused(s, "loops 'i' and 'k' would both be threadIdx.x", "another axis"):
        s.bind(k, "threadIdx.x")


def unbound():
    program = chain()
    bind_to_grid(program.schedule, "c", 8)
    return program


def with_threads(count):
    program = chain(4, count)
    program.schedule.compute_inline("b")
    bind(program.schedule, program.schedule.get_loops("c"), "blockIdx.x", "threadIdx.x")
    return program


def groups_in_a_loop():
    program = chain()
    program.schedule.compute_inline("b")
    program.schedule.bind(program.schedule.get_loop("x"), "blockIdx.x")
    return program


def between_kernels(scope):
    program = unbound()
    bind_to_grid(program.schedule, "b", 8)
    program.schedule.set_scope("b", scope)
    return program


def in_one_group(scope, columns):
    program = chain(4, columns)
    s = program.schedule
    s.compute_at("b", s.get_loop("y"))
    s.set_scope("b", scope)
    s.bind(s.get_loop("y"), "blockIdx.x")
    return program


def symbolic_virtual_threads():
    program = chain(4, kiln.dim("n"))
    program.schedule.compute_inline("b")
    bind(program.schedule, program.schedule.get_loops("c"), "blockIdx.x", "vthread.x")
    return program


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (unbound, "it is not under a loop that is bound to blocks or threads"),
        (lambda: with_threads(65), "a group would have 65 threads, but the target allows 64"),
        (
            lambda: with_threads(kiln.dim("n")),
            "loop 'x' is bound to threadIdx.x, but its extent n is not a constant",
        ),
        (symbolic_virtual_threads, "the number of virtual threads must be constant"),
        (groups_in_a_loop, "loop 'x' is bound to blockIdx.x, but is not among the outermost loops"),
        (
            lambda: between_kernels("shared"),
            "'b' is shared, but is written by one kernel and read by another",
        ),
        (lambda: between_kernels("local"), "'b' is local, but is written by one kernel and read by another"),
        (lambda: shared_stencil("local"), "'b' is local, but a thread may use elements that another writes"),
        (
            lambda: in_one_group("shared", 8193),
            "shared memory would be 32784 bytes, but the target allows 32768",
        ),
        (lambda: in_one_group("shared", kiln.dim("n")), "the size of a shared buffer must be constant"),
        (lambda: in_one_group("local", kiln.dim("n")), "the size of a local buffer must be constant"),
        (
            lambda: in_one_group("texture_weight", 4),
            "'b' is a texture, so one kernel must write it and others",
        ),
    ],
)
def test_a_schedule_that_a_gpu_cannot_run(make, message):
    with raises(message) as error:
        kiln.build(make().schedule, target=opencl(threads=64))
    assert not isinstance(error.value, kiln.InternalError)


@pytest.mark.emulated
def test_a_chip_with_too_little_shared_memory_refuses_the_file(cuda, monkeypatch, tmp_path):
    program, target = in_one_group("shared", 30_000), "cuda:arch=sm_80,shared_memory=166912"
    (launch,) = check(program, target)
    assert launch.shared_bytes == 120_000
    kiln.build(program.schedule, target=target).save(tmp_path / "large.kiln")
    monkeypatch.setenv("KILN_EMU_ARCH", "sm_86")
    with pytest.raises(kiln.Error, match=r"(?s)120000 bytes of shared memory.*shared_memory=101376 or less"):
        kiln.load(tmp_path / "large.kiln")
