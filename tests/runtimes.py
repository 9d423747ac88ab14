"""For tests that hold `kiln.onnxruntime` to ONNX Runtime by running the same code on both."""

import contextlib

import onnxruntime
import pytest
from text_models import parse

import kiln

on_both = pytest.mark.parametrize("ort", [onnxruntime, kiln.onnxruntime], ids=["onnxruntime", "kiln"])


def encode(text):
    return parse(text).SerializeToString()


# `shift` is an input with a default, and `scale` is a plain initializer.
AFFINE = encode("""g (float[n, 2] x, float[2] shift) => (float[n, 2] shifted, float[n, width] scaled)
    <float[2] shift = {1, 2}, float[2] scale = {3, 4}> {
    shifted = Add(x, shift)
    scaled = Mul(x, scale)
}""")


@contextlib.contextmanager
def raises(ort, kind):
    """`kind` is one of Python's classes, or the name of one of ONNX Runtime's."""
    if isinstance(kind, str):
        kind = getattr(ort.capi.onnxruntime_pybind11_state, kind)
    with pytest.raises(kind) as raised:
        yield
    assert isinstance(raised.value, kiln.Error) == (ort is kiln.onnxruntime)
