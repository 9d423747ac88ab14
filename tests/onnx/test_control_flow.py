"""If, Loop and Scan."""

import numpy as np
import onnx
import pytest
from graphs import assert_close, onnx_runtime
from onnx import numpy_helper
from text_models import check_text, floats, parse

import kiln

BRANCHES = """g (float[n, 3] x, bool c) => (float[?, ?] y, float[?] z) {
    e = Exp(x)
    y, z = If(c) <
        then_branch = a () => (float[?, ?] p, float[?] q) {
            p = Concat<axis = 0>(e, x)
            q = Constant<value_floats = [1.0, 2.0]>()
        },
        else_branch = b () => (float[?, ?] p, float[?] q) {
            p = Transpose(e)
            axis = Constant<value_ints = [1]>()
            q = ReduceSum<keepdims = 0>(x, axis)
        }>
}"""


def test_branches_read_outer_values_and_differ_in_shape(tmp_path):
    runs = [(floats(n, 3), c) for n in (5, 0, 17) for c in (True, False)]
    check_text(BRANCHES, *runs).save(tmp_path / "a.kiln")
    assert kiln.load(tmp_path / "a.kiln").outputs[1].shape == ("?",)
    x = floats(4, 3)
    assert_close([kiln.load(tmp_path / "a.kiln").run({"x": x, "c": np.False_})["y"]], [np.exp(x).T])


ON_SHAPE = """g (float[n] x) => (float[?] y) <int64 four = {4}> {
    size = Size(x)
    c = Less(size, four)
    y = If(c) <then_branch = a () => (float[?] p) { p = Concat<axis = 0>(x, x) },
               else_branch = b () => (float[?] q) { q = Neg(x) }>
}"""


def test_a_condition_on_shapes_reads_no_memory():
    check_text(ON_SHAPE, [floats(3)], [floats(4)], [floats(77)], [floats(1)])
    assert "read " not in kiln.emit(parse(ON_SHAPE), "graph")


def test_a_known_condition_folds_away():
    text = kiln.emit(parse(ON_SHAPE), "graph", dims={"n": (4, 100)})
    assert "if " not in text
    assert "concat" not in text


def test_branches_may_differ_in_rank():
    model = kiln.compile(
        parse("""g (float[1, 3] x, bool c) => (float y) {
            y = If(c) <then_branch = a () => (float p) { p = Squeeze(x) },
                       else_branch = b () => (float q) { q = Neg(x) }>
        }""")
    )
    x = floats(1, 3)
    assert_close([model.run({"x": x, "c": np.bool_(c)})["y"] for c in (True, False)], [x[0], -x])


def test_only_the_branch_that_runs_is_checked():
    text = """g (float[n] x, bool c) => (float[?] y) <float[3] w = {1, 2, 3}> {
        y = If(c) <then_branch = a () => (float[?] p) { [sum] p = Add(x, w) },
                   else_branch = b () => (float[?] q) { q = Neg(x) }>
    }"""
    model = check_text(text, (floats(3), True), (floats(5), False))
    with pytest.raises(kiln.Error, match=r"node 'sum' \(Add\): the shapes \[5\] and \[3\] do not broadcast"):
        model.run({"x": floats(5), "c": np.True_})


def test_a_branch_that_cannot_run_is_at_fault_only_if_taken():
    model = kiln.compile(
        parse("""g (float[5] x, bool c) => (y) <float[3] w = {1, 2, 3}> {
            y = If(c) <then_branch = a () => (p) { [sum] p = Add(x, w) },
                       else_branch = b () => (q) { q = Neg(x) }>
        }""")
    )
    assert_close(model.run({"x": floats(5), "c": np.False_}).values(), [-floats(5)])
    with pytest.raises(kiln.Error, match=r"node 'sum' \(Add\): the shapes \[5\] and \[3\] do not broadcast"):
        model.run({"x": floats(5), "c": np.True_})


def truncate_weight(graph, branch):
    graph.initializer[0].raw_data = b"1234"


def lose_weight_file(graph, branch):
    graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    graph.initializer[0].external_data.add(key="location", value="absent.data")


def truncate_constant(graph, branch):
    branch.node[0].attribute[0].t.dims[0] = 6


def misname_input(graph, branch):
    branch.node[1].input[0] = "nobody"


def drop_attribute(graph, branch):
    del branch.node[2].attribute[:]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate_weight, "initializer 'w'.* takes 20 bytes, but the data has 4"),
        (lose_weight_file, "absent.data: cannot read the file"),
        (truncate_constant, "takes 24 bytes"),
        (misname_input, "nothing defines 'nobody'"),
        (drop_attribute, "the attribute 'to' is missing"),
    ],
)
def test_damage_in_a_branch_fails_the_compile(tmp_path, damage, message):
    model = parse("""g (float[5] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (p) { k = Constant<value = float[5] {1, 2, 3, 4, 5}>()
                                               s = Sum(x, w, k)
                                               p = Cast<to = 1>(s) },
                   else_branch = b () => (q) { q = Neg(x) }>
    }""")
    model.graph.initializer.append(numpy_helper.from_array(floats(5), "w"))
    damage(model.graph, model.graph.node[0].attribute[0].g)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(tmp_path / "m.onnx")


def test_a_loop_of_a_given_length_stacks_its_rows():
    text = """g (int64 trips, float[n] x) => (float[n] last, float[?, n] rows, int64[?] steps) {
        start = Sigmoid(x)
        last, rows, steps = Loop(trips, "", start) <body = b (int64 i, bool go, float[n] h)
                => (bool on, float[n] next, float[n] row, int64 step) {
            on = Identity(go)
            product = Mul(h, x)
            next = Tanh(product)
            row = Add(h, start)
            step = Mul(i, i)
        }>
    }"""
    check_text(text, (3, floats(5)), (1, floats(77)), (40, floats(1)))
    model = kiln.compile(parse(text))
    for trips in (0, -2):
        last, rows, steps = model.run({"trips": np.int64(trips), "x": floats(5)}).values()
        assert_close([last], [1 / (1 + np.exp(-floats(5)))])
        assert (rows.shape, steps.shape) == ((0, 0), (0,))


def test_a_while_loop_grows_its_stacks():
    text = """g (int64 start) => (int64 last, int64[?] path)
            <int64 one = {1}, int64 two = {2}, int64 three = {3}, int64 endless = {9223372036854775807}> {
        first = Greater(start, one)
        last, path = Loop(endless, first, start) <body = b (int64 i, bool go, int64 n)
                => (bool on, int64 next, int64 seen) {
            rest = Mod(n, two)
            odd = Equal(rest, one)
            next = If(odd) <then_branch = a () => (int64 p) { m = Mul(n, three)  p = Add(m, one) },
                            else_branch = c () => (int64 q) { q = Div(n, two) }>
            on = Greater(next, one)
            seen = Identity(n)
        }>
    }"""
    check_text(text, [27], [2], [1], [2**16], [2**17], [871])


def test_carried_values_swap_and_grow():
    text = """g (int64 trips, float[n, 2] x, float[1, 2] y) => (float[?, 2] p, float[?, 2] q) {
        p, q = Loop(trips, "", x, y) <body = b (int64 i, bool go, float[?, 2] a, float[?, 2] b)
                => (bool on, float[?, 2] c, float[?, 2] d) {
            on = Identity(go)
            c = Identity(b)
            minus = Neg(a)
            d = Concat<axis = 0>(minus, b)
        }>
    }"""
    check_text(text, *[(trips, floats(n, 2), floats(1, 2)) for trips, n in [(0, 3), (1, 3), (9, 2), (4, 0)]])


def test_nested_loops_read_every_scope():
    text = """g (float[n, 4] x) => (float[?, 4] sums) <float[4] zeros = {0, 0, 0, 0}> {
        shape = Shape<end = 1>(x)
        count = Squeeze(shape)
        squares = Mul(x, x)
        sums = Loop(count, "") <body = outer (int64 i, bool go) => (bool on, float[4] total) {
            on = Identity(go)
            scale = Gather(x, i)
            total = Loop(i, "", zeros) <body = inner (int64 j, bool g2, float[4] sum)
                    => (bool o2, float[4] more) {
                o2 = Identity(g2)
                row = Gather(squares, j)
                term = Mul(row, scale)
                more = Add(sum, term)
            }>
        }>
    }"""
    check_text(text, [floats(1, 4)], [floats(7, 4)])


ROWS_OF_DATA = """g (float[3, 4] x) => (int64[?, 1, ?] places) <int64 three = {3}> {
    places = Loop(three, "") <body = b (int64 i, bool go) => (bool on, int64[1, ?] found) {
        on = Identity(go)
        row = Gather(x, i)
        found = NonZero(row)
    }>
}"""


def test_the_shape_of_a_row_may_come_from_data():
    model = check_text(ROWS_OF_DATA, [np.eye(3, 4)], [1 - np.eye(3, 4)], [np.zeros((3, 4))])
    with pytest.raises(kiln.Error, match="scan output 0 changes its shape between trips"):
        model.run({"x": np.tri(3, 4, dtype="float32")})


def test_a_carried_rank_cannot_keep_changing():
    text = """g (int64 trips, float[2] x) => (float y) <int64[1] zero = {0}> {
        y = Loop(trips, "", x) <body = b (int64 i, bool go, float a) => (bool go, float c) {
            c = Unsqueeze(a, zero)
        }>
    }"""
    with pytest.raises(kiln.UnsupportedError, match="keeps changing the rank of carried value 0"):
        kiln.compile(parse(text))


SCAN_BODY = """body = b (float[2] sum, float[2] a, float[2] c) => (float[2] more, float[2] p, float[2] q) {
    p = Mul(a, c)
    more = Add(sum, p)
    q = Sub(more, a)
}, num_scan_inputs = 2"""


def test_scan_with_axes_and_directions():
    text = f"""g (float[2] s, float[n, 2] x, float[2, n] y) => (last, u, v) {{
        last, u, v = Scan(s, x, y) <{SCAN_BODY}, scan_input_axes = [0, -1], scan_input_directions = [1, 0],
                                    scan_output_axes = [-1, 0], scan_output_directions = [0, 1]>
    }}"""
    check_text(text, *[(floats(2), floats(n, 2), floats(2, n, seed=1)) for n in (1, 7)])


def test_scan_of_opset_8_has_a_batch_and_lengths():
    text = f"""g (int64[b] lengths, float[b, 2] s, float[b, n, 2] x, float[b, n, 2] y)
            => (float[b, 2] last, float[b, n, 2] u, float[b, n, 2] v) {{
        last, u, v = Scan(lengths, s, x, y) <{SCAN_BODY}>
    }}"""
    check_text(text, ([4, 1, 3], floats(3, 2), floats(3, 4, 2), floats(3, 4, 2, seed=1)), opset=8)


def attention(name, keys):
    return f"""{name} () => (float[?, ?, 32] out, float[?, ?, 32] cache) {{
        table = Transpose(wk)
        new = MatMul(x, table)
        cache = {keys}
        across = Transpose<perm = [0, 2, 1]>(cache)
        scores = MatMul(x, across)
        masked = Add(scores, bias)
        shares = Softmax(masked)
        out = MatMul(shares, cache)
    }}"""


def test_a_merged_decoder_generates_with_its_cache():
    model = parse(f"""g (int64[batch, length] ids, float[batch, "past + 1"] mask,
            float[batch, past, 32] before, bool[1] use_cache_branch) => (y, present)
            <int64[1] one = {{1}}> {{
        x = Gather(embedding, ids)
        bias = Unsqueeze(mask, one)
        y, present = If(use_cache_branch) <
            then_branch = {attention("with_past", "Concat<axis = 1>(before, new)")},
            else_branch = {attention("first", "Identity(new)")}>
    }}""")
    weights = {"embedding": floats(10, 32) / 4, "wk": floats(32, 32) / 4}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    compiled = kiln.compile(model, dims={"batch": 2, "length": (1, 8), "past": (0, 8), "past + 1": (1, 16)})
    reference = onnx_runtime(model)
    ids, cache = np.array([[1, 2, 3], [4, 5, 6]]), floats(2, 1, 32)
    for step in range(4):
        feeds = {
            "ids": ids,
            "mask": floats(2, 3 + step),
            "before": cache,
            "use_cache_branch": np.array([step > 0]),
        }
        y, cache = compiled.run(feeds).values()
        assert_close([y, cache], reference(feeds))
        ids = y[:, -1:, :10].argmax(axis=2)


def test_branches_share_their_weights(tmp_path):
    model = parse("""g (float[4, 256] x, bool c) => (float[4, 256] y) {
        y = If(c) <then_branch = a () => (float[4, 256] p) { p = MatMul(x, w) },
                   else_branch = b () => (float[4, 256] q) { m = MatMul(x, w)  q = Relu(m) }>
    }""")
    w = floats(256, 256) / 16
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    compiled = kiln.compile(model)
    compiled.save(tmp_path / "a.kiln")
    assert (tmp_path / "a.kiln").stat().st_size < 1.5 * w.nbytes
    x = floats(4, 256)
    assert_close([compiled.run({"x": x, "c": np.False_})["y"]], [np.maximum(x @ w, 0)])


def test_a_subgraph_may_read_what_a_later_node_computes():
    model = parse(BRANCHES)
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in reversed(model.graph.node)]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    x = floats(2, 3)
    assert_close([kiln.compile(model).run({"x": x, "c": np.False_})["y"]], [np.exp(x).T])


@pytest.mark.parametrize(
    ("trips", "first", "goes_on"),
    [
        ("zero", "yes", "Identity(go)"),
        ("one", "yes", "Identity(go)"),
        ("three", "no", "Identity(go)"),
        ("three", "yes", "Identity(no)"),
        ('""', "yes", "Less(i, three)"),
        ("three", '""', "Less(i, one)"),
    ],
)
def test_loops_that_constants_end(trips, first, goes_on):
    text = f"""g (float16[2] x) => (float16[2] y, float16[2] z, float16[?, 2] rows)
            <int64 zero = {{0}}, int64 one = {{1}}, int64 three = {{3}}, bool yes = {{1}}, bool no = {{0}}> {{
        y, z, rows = Loop({trips}, {first}, x, x) <body = b (int64 i, bool go, float16[2] a, float16[2] c)
                => (bool on, float16[2] d, float16[2] e, float16[2] row) {{
            on = {goes_on}
            d = Add(a, c)
            e = Identity(x)
            row = Identity(a)
        }}>
    }}"""
    check_text(text, [[1, -2]])
