"""ONNX models in ONNX's own text form, which can say what `graphs` cannot: subgraphs and functions."""

import numpy as np
import onnx.parser
from graphs import assert_close, onnx_runtime

import kiln


def parse(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def check_text(text, *runs, opset=21, **options):
    """Compiles once, and for each list of inputs holds the interpreter and the code to ONNX Runtime.

    Returns the model, which must not have been specialised.
    """
    model = parse(text, opset)
    reference = onnx_runtime(model)
    compiled = kiln.compile(model, **options)
    assert isinstance(compiled, kiln.Model)
    for number, arrays in enumerate(runs):
        feeds = {
            port.name: np.asarray(x, port.dtype) for port, x in zip(compiled.inputs, arrays, strict=True)
        }
        expected = reference(feeds)
        assert_close(kiln._core.interpret(model, feeds), expected, what=f"the interpreter in run {number}")
        assert_close(compiled.run(feeds).values(), expected, what=f"the compiled code in run {number}")
    return compiled
