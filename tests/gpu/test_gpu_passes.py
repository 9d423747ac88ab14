"""The GPU's loop passes on IR text, as `kiln opt` runs them."""

import subprocess

import pytest
from emitted import emit
from gpu_checks import ADRENO, CUDA
from graphs import data, op, weights
from opencl_tools import KILN

from kiln._core import run_passes

PARAMETERS = "(x: float32[64], h: float16[64], t: float32[2, 3, 5, 4] texture_nhwc) -> (y: float32[64])"


def after(body, *passes):
    return run_passes(f"func f{PARAMETERS} {{ {body} }}", passes)


def in_a_group(*statements):
    return f"bound(blockIdx.x) for g in range(1) {{ {' '.join(statements)} }}"


def in_threads(statement, count=64):
    return f"bound(threadIdx.x) for i in range({count}) {{ {statement} }}"


FILL, USE = in_threads("s[i] = x[i]"), in_threads("y[i] = s[63 - i]")
BARRIER = "evaluate barrier()"


def test_a_barrier_stands_between_a_write_and_a_read():
    alloc = "alloc s: float32[64] shared"
    assert after(in_a_group(alloc, FILL, USE), "insert-barriers") == after(
        in_a_group(alloc, FILL, BARRIER, USE)
    )


def test_a_barrier_stands_between_a_read_and_the_next_iterations_write():
    def looped(*statements):
        return in_a_group("alloc s: float32[64] shared", f"for k in range(3) {{ {' '.join(statements)} }}")

    assert after(looped(FILL, USE), "insert-barriers") == after(looped(BARRIER, FILL, BARRIER, USE))


@pytest.mark.parametrize(("index", "scope"), [("i", "local"), ("63 - i", "shared")])
def test_a_buffer_is_private_if_each_thread_reads_what_it_wrote(index, scope):
    body = in_a_group("alloc s: float32[64]", FILL, in_threads(f"y[i] = s[{index}]"))
    assert f"alloc s: float32[64] {scope}" in after(body, "align-threads", "place-buffers")


def test_a_shorter_loop_leaves_threads_idle_and_what_is_outside_them_falls_to_the_first():
    body = in_a_group(in_threads("y[i] = x[i]", 40), in_threads("y[i + 40] = 1.0", 23), "y[63] = 2.0")
    fused = """bound(threadIdx.x) for tx in range(40) {
        y[tx] = x[tx]
        if tx < 23 { y[tx + 40] = 1.0 }
        if tx == 0 { y[63] = 2.0 }
    }"""
    assert after(body, "align-threads", "fuse-threads") == after(in_a_group(fused))


def test_virtual_threads_sink_into_the_loops_that_they_share():
    before = "bound(vthread.x) for v in range(2) { for k in range(32) { y[v * 32 + k] = x[k] } }"
    sunk = "for k in range(32) { unrolled for v in range(2) { y[v * 32 + k] = x[k] } }"
    assert after(before, "interleave-virtual-threads") == after(sunk)


def test_a_texture_gets_a_height_and_a_width():
    text = after("for c in range(3) { y[c] = t[1, c, 4, 2] }", "flatten-textures", "simplify")
    assert "t: float32[2, 15, 4] texture_activation" in text
    assert "t[1, c * 5 + 4, 2]" in text


def test_halves_are_computed_as_floats_and_rounded():
    widened = "y[0] = float32(float16(float32(h[0]) * float32(h[1])))"
    assert after("y[0] = float32(h[0] * h[1])", "widen-halves") == after(widened)


@pytest.mark.parametrize("target", [ADRENO, CUDA])
@pytest.mark.parametrize("stage", ["scheduled", "lowered"])
def test_what_is_emitted_parses_back(target, stage):
    conv = op.Conv(op.Conv(data(1, 8, 4, 4), weights(8, 8, 1, 1)), weights(8, 8, 3, 3), pads=[1, 1, 1, 1])
    text = emit(stage, conv, op.Softmax(data(2, 256)), target=target, precision="mixed")
    assert run_passes(text, []) == text


def test_the_command_lists_and_runs_them(tmp_path):
    def opt(*arguments):
        return subprocess.run([KILN, "opt", *arguments], check=True, capture_output=True, text=True).stdout

    body = in_a_group(in_threads("reduce sum y[0] with x[i]"))
    (tmp_path / "f.kir").write_text(after(body))
    passes = ["lower-thread-reductions", "align-threads", "place-buffers", "insert-barriers", "fuse-threads"]
    assert all(name in opt("--list") for name in passes)
    text = opt(tmp_path / "f.kir", "--pass", ",".join(passes))
    assert (text.count("shuffle("), text.count("barrier()")) == (5, 1)


@pytest.mark.parametrize(
    ("filled", "used", "lag"),
    [
        ("(k + 3) % 4", "k % 4", 2),
        ("(k + 1) % 4", "k % 4", 0),
        ("(k + 3) % 4", "(k + 1) % 4", 1),
        ("(k + 3) % 4", "0", 0),
    ],
)
def test_a_loop_waits_only_for_the_slot_that_it_uses(filled, used, lag):
    steps = f"{BARRIER} s[{filled}, i] = async(x[i]) y[i] = s[{used}, 63 - i]"
    body = in_a_group("alloc s: float32[4, 64] shared", in_threads(f"for k in range(9) {{ {steps} }}"))
    waits = [line.strip() for line in after(body, "insert-waits").splitlines() if "await" in line]
    assert waits == [f"evaluate await_copies({own})" for own in sorted({0, lag})]


def test_a_second_barrier_in_a_step_leaves_copies_in_flight():
    steps = f"{BARRIER} s[(k + 3) % 4, i] = async(x[i]) {BARRIER} y[i] = s[k % 4, 63 - i]"
    body = in_a_group("alloc s: float32[4, 64] shared", in_threads(f"for k in range(9) {{ {steps} }}"))
    assert after(body, "insert-waits").count("await") == 2


@pytest.mark.parametrize(
    ("greatest_of", "guard", "is_shared"),
    [("x[k]", "", True), ("x[k + c]", "", False), ("x[k]", "when c < k", False)],
)
def test_what_a_tile_of_tuples_has_in_common_is_worked_out_once(greatest_of, guard, is_shared):
    reducer = "custom(0.0, 0.0)(a, b, p, q -> max(a, p), b * exp(a - p) + q)"
    step = f"""block step(v: 4 = c, reduce r: 8 = k) {guard} {{
      init {{ m[v] = 0.0  s[v] = 0.0 }}
      reduce {reducer} m, s[v] with {greatest_of.replace("k", "r").replace("c", "v")}, x[r * 4 + v]
    }}"""
    tuples = "alloc m: float32[4] local  alloc s: float32[4] local"
    body = in_a_group(f"{tuples} for k in range(8) {{ unrolled for c in range(4) {{ {step} }} }}")
    before_tile, _, tile = after(body, "share-tuple-parts").rpartition("unrolled for")
    assert ("exp(" in before_tile, "exp(" in tile) == (is_shared, not is_shared)


def test_a_reduction_across_threads_in_an_else_is_kept():
    step = "if x[0] < 3.0 { } else { reduce sum y[0] with x[i] }"
    negated = "if not(x[0] < 3.0) { reduce sum y[0] with x[i] }"
    last_guards = [
        [
            line
            for line in after(in_a_group(in_threads(form)), "lower-thread-reductions").splitlines()
            if "3.0" in line
        ][-1]
        for form in (step, negated)
    ]
    assert last_guards[0] == last_guards[1]
