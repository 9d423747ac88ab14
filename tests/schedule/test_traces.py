"""The text of traces. Each test of a primitive also replays its own trace, through Program.check."""

import re

import pytest
from programs import Program, fork, matmul, padded_window, raises, stencil

import kiln

# Between them, these use every primitive, with and without its optional arguments.
TRACES = [
    (
        lambda: matmul(relu=True),
        """\
j_0, j_1 = split(j, [None, 8])
reorder([j_0, k, j_1])
c2 = cache_write(c, local)
reverse_compute_at(c2, j_0)
a_shared = cache_read(c, a, shared)
compute_at(a_shared, i)
c_init = decompose_reduction(c, k)
prefetch(j_0, b, 1, k)
vectorize(j_1)
parallel(i)
y_f = fuse([y, x])
y_f_0, y_f_1 = split(y_f, [None, 7], peel)
unroll(y_f_1)
bind(y_f_0, blockIdx.x)
""",
    ),
    (
        lambda: matmul(depth=60),
        """\
b_reindex = reindex(c, b)
pad_einsum(c, [1, 1, 64])
storage_align(b_reindex, 0, 16, 1)
set_scope(b_reindex, local)
c_tile = blockize(k)
c_tile = tensorize(c_tile, dot_64_f32)
u = add_unit_loop(i)
prefetch(i, a_pad, 2)
""",
    ),
    (lambda: matmul(depth=60), "group_einsum(c, [0, 2, 1])\n"),
    (stencil, "compute_at(b, y)\npipeline(b, 3)\n"),
    (matmul, "b_decoded = decode_operand(c, b)\n"),
    (
        stencil,
        """\
a_local = cache_read(b, a, local)
c2 = cache_write(c, local)
reverse_compute_inline(c2)
compute_at(b, y)
compute_inline(a_local)
rolling_buffer(b)
x_0, x_1 = split(x, [None, 2], shift)
""",
    ),
    (
        padded_window,
        """\
window_rf = rfactor(k, 0)
padded_border = decompose_padding(padded, p)
transform_layout(padded, [i0] -> [i0 // 5, i0 % 5], float64(0.5))
double_buffer(window_rf)
""",
    ),
    (
        fork,
        """\
y_m = merge([y, v])
y_m_p0, y_m_p1 = partition(y_m, [3])
""",
    ),
]


@pytest.mark.parametrize(("make_program", "trace"), TRACES)
def test_a_trace_prints_as_it_was_read(make_program, trace):
    program = make_program()
    program.schedule.replay(trace)
    assert program.schedule.trace == trace
    program.check()


def test_those_traces_use_every_primitive():
    methods = {name for name in vars(kiln.Schedule) if not name.startswith(("_", "get_"))}
    not_steps = {"apply_rule", "choose", "copy", "describe", "interpret", "replay", "trace"}
    used = {name for _, trace in TRACES for name in re.findall(r"^(?:.* = )?(\w+)\(", trace, re.MULTILINE)}
    assert used == methods - not_steps


@pytest.mark.parametrize(("make_program", "trace"), TRACES)
@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\t" + text.replace(" ", "\t"),
        lambda text: "# A comment.\n\n" + text.replace("\n", "  # Another.\n").rstrip(),
    ],
    ids=["crlf", "byte-order mark", "tabs", "comments"],
)
def test_layout_makes_no_difference(make_program, trace, reformat):
    s = make_program().schedule
    s.replay(reformat(trace))
    assert s.trace == trace


def test_results_may_be_renamed_or_left_unnamed():
    s = matmul().schedule
    s.replay("tile, lanes = split(j, [None, 4])\nsplit(i, [2, 6])\nreorder([k, lanes])\nunroll(i_1)")
    assert (
        s.trace
        == "j_0, j_1 = split(j, [None, 4])\ni_0, i_1 = split(i, [2, 6])\nreorder([k, j_1])\nunroll(i_1)\n"
    )


def test_a_trace_fits_other_sizes():
    tuned = matmul().schedule
    tuned.vectorize(tuned.split(tuned.get_loop("j"), [None, 4])[1])
    other = matmul(3, 9, 2)
    other.schedule.replay(tuned.trace)
    assert "vector for j_1" in str(other.schedule)
    other.check()


def test_names_that_are_not_identifiers_are_quoted():
    a = kiln.placeholder((8,), name="/layer.0/in put")
    program = Program([a], [kiln.compute((8,), lambda é: a[é] + 1, name="for")], lambda a: a + 1)
    program.schedule.cache_read("for", a)
    program.schedule.unroll(program.schedule.get_loop("é"))
    assert "`/layer.0/in put`" in program.schedule.trace
    program.check()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("line", "message", "kind"),
    [
        ("tile(j)", "trace:2:1: there is no primitive 'tile'", kiln.Error),
        ("unroll(z)", "trace:2:8: there is no loop 'z'", kiln.ScheduleError),
        ("cache_read(c, z, local)", "trace:2:15: there is no tensor 'z'", kiln.ScheduleError),
        ("cache_write(c, flash)", "trace:2:16: 'flash' is not a memory scope", kiln.Error),
        ("split(j, [None, 4], round)", "trace:2:21: 'round' is not a tail policy", kiln.Error),
        ("split(j [None, 4])", "trace:2:9: expected ','", kiln.Error),
        ("x, y, z = split(j, [None, 4])", "trace:2:1: 'split' gives 2 results here, not 3", kiln.Error),
        (
            "  parallel(k)",
            "trace:2:3: cannot parallelize loop 'k' of block 'c': it carries",
            kiln.ScheduleError,
        ),
    ],
)
def test_an_error_gives_its_line_and_column_and_undoes_the_trace(line, message, kind, newline):
    s = matmul().schedule
    before = str(s)
    with raises(message, kind):
        s.replay(f"parallel(i){newline}{line}{newline}")
    assert (str(s), s.trace) == (before, "")
