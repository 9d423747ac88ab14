"""Model-local functions."""

import numpy as np
import pytest
from graphs import assert_close
from text_models import check_text, floats, parse

import kiln

HEAD = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def test_attributes_pass_through_nested_calls_and_subgraphs():
    text = f"""g (float[n] x, bool c) => (float[n] y, float[n] z) {{
        y = local.Outer<slope = 0.5>(x, c)
        z = local.Leak(x)
    }}
    {HEAD} Outer <slope> (a, c) => (b) {{
        b = If(c) <then_branch = t () => (float[n] p) {{ p = local.Leak<alpha: float = @slope>(a) }},
                   else_branch = e () => (float[n] q) {{ q = Elu<alpha: float = @slope>(a) }}>
    }}
    {HEAD} Leak <alpha: float = 0.25> (a) => (b) {{ b = LeakyRelu<alpha: float = @alpha>(a) }}"""
    check_text(text, (floats(7), True), (floats(7), False))


def test_what_a_call_leaves_out_is_left_out_inside():
    text = f"""g (float[n] x) => (float[n] y) <float low = {{0.0}}> {{ y = local.Bound(x, low) }}
    {HEAD} Bound <alpha> (a, low, high) => (b) {{
        c = Clip(a, low, high)
        b = HardSigmoid<alpha: float = @alpha>(c)
    }}"""
    check_text(text, [floats(17)])


def test_overloads_and_a_version_of_its_own():
    model = parse(f"""g (float[2, 3] x) => (float y, float z) {{ y = local.F(x)  z = local.F(x) }}
    {HEAD} F (a) => (b) {{ b = Neg(a) }}
    <domain: "local", opset_import: ["": 11]> F (a) => (b) {{ b = Unsqueeze<axes = [0]>(a) }}""")
    model.functions[1].overload = model.graph.node[1].overload = "old"
    x = floats(2, 3)
    assert_close(kiln.compile(model).run({"x": x}).values(), [-x, x[np.newaxis]])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("b = local.F(a)", "the function 'F' calls itself"),
        ("b = Add(a, x)", r"node 'call/b' \(Add\): nothing defines 'x'"),
        ("b = Spindle(a)", r"unsupported operators: Spindle \(node 'b'\)"),
    ],
)
def test_faults_in_a_body(body, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(
            parse(f"g (float[2] x) => (float y) {{ [call] y = local.F(x) }} {HEAD} F (a) => (b) {{ {body} }}")
        )
